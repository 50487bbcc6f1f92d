// What the library says about its work, and where that goes. It is silent unless asked.
//
// Both settings hold for the whole process, and any thread may change them at any time.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "gloo_rocm/export.h"

namespace gloo_rocm {

/// Each level includes those before it.
enum class LogLevel : std::uint8_t {
  off,      ///< Nothing. The default.
  error,    ///< Failures.
  warning,  ///< Trouble that has failed no call, such as a long wait.
  info,     ///< Starts, links and shrinks.
  debug,    ///< Every call.
};

/// Overrides GLOO_ROCM_LOG from now on. Throws InvalidArgument if `level` is no enumerator.
GLOO_ROCM_API void set_log_level(LogLevel level);

/// Sends the messages that the level lets through to `callback`, or to stderr again if it is empty.
///
/// The callback gets one message at a time, without a line end, on any thread. It must not use a
/// communicator, and what it throws is ignored. This waits until no other thread is in the previous
/// callback, and then destroys the previous callback.
GLOO_ROCM_API void set_log_callback(std::function<void(LogLevel, std::string_view)> callback);

}  // namespace gloo_rocm
