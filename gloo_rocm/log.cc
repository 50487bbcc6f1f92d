#include "gloo_rocm/log.h"

#include <utility>

#include "support/log.h"
#include "support/names.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {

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
