// The one error of the interpreter.
#pragma once

#include <stdexcept>

#include "support/text.h"

namespace gloo_rocm::amd_isa {

/// A kernel did something that is forbidden, or something that the interpreter does not model.
class Fault : public std::runtime_error {
 public:
  template <class... Parts>
  explicit Fault(const char* first, const Parts&... rest) : runtime_error(concat(first, rest...)) {}
};

}  // namespace gloo_rocm::amd_isa
