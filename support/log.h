// Writing to the log. A message whose level is switched off costs one atomic load.
#pragma once

#include <atomic>
#include <functional>
#include <string_view>

#include "gloo_rocm/log.h"
#include "support/text.h"

namespace gloo_rocm {

using LogCallback = std::function<void(LogLevel, std::string_view)>;

[[gnu::visibility("hidden")]] extern std::atomic<LogLevel> log_level;

inline bool is_logged(LogLevel level) {
  return level <= log_level.load(std::memory_order_relaxed);
}

/// Hands `message` to the callback or to stderr, whatever the level.
void write_log(LogLevel level, std::string_view message);

/// Logs the strings and integers in `parts` as one message.
template <class... Parts>
void log(LogLevel level, const Parts&... parts) noexcept {
  if (!is_logged(level)) return;
  try {
    write_log(level, concat(parts...));
  } catch (...) {
    // Neither a throwing callback nor a lack of memory may fail the operation that logs.
  }
}

/// Takes the level from GLOO_ROCM_LOG, unless fix_log_level() has set it. Throws InvalidArgument.
void read_log_level();

void fix_log_level(LogLevel level);
void redirect_log(LogCallback callback);

}  // namespace gloo_rocm
