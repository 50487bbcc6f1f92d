// The public names of things.

#include "support/names.h"

#include "gloo_rocm/version.h"

namespace gloo_rocm {

const char* version() noexcept {
  return kVersion;
}

std::string_view to_string(DataType type) noexcept {
  return name_of(type);
}

std::string_view to_string(ReduceOp op) noexcept {
  return name_of(op);
}

std::string_view to_string(Transport transport) noexcept {
  return name_of(transport);
}

std::string_view to_string(Algorithm algorithm) noexcept {
  return name_of(algorithm);
}

}  // namespace gloo_rocm
