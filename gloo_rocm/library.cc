// The functions of the API that need no communicator: the version, names and logging.

#include <utility>

#include "gloo_rocm/log.h"
#include "gloo_rocm/version.h"
#include "support/log.h"
#include "support/names.h"
#include "support/parse.h"
#include "support/text.h"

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

void set_log_level(LogLevel level) {
  if (!is_enumerator(level)) {
    refuse("set_log_level: level", concat(static_cast<int>(level)),
           concat("one of ", join(kNames<LogLevel>, ", ")));
  }
  fix_log_level(level);
}

void set_log_callback(std::function<void(LogLevel, std::string_view)> callback) {
  redirect_log(std::move(callback));
}

}  // namespace gloo_rocm
