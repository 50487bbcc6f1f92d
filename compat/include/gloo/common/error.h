// What is thrown when a call fails for another reason than its arguments.
#pragma once

#include <stdexcept>
#include <string>

#include "gloo/common/string.h"
#include "gloo/compat/chrono.h"

namespace gloo {

/// No limit, except in a wait on an UnboundBuffer, where it expires at once.
constexpr std::chrono::milliseconds kNoTimeout{0};

struct Exception : std::runtime_error {
  explicit Exception(const std::string& message) : std::runtime_error(message) {}
};

/// The object does not support the call.
struct InvalidOperationException : Exception {
  explicit InvalidOperationException(const std::string& message) : Exception(message) {}
};

/// A timeout, or a failure of a peer or a store. A context that has thrown it stays failed.
struct IoException : Exception {
  explicit IoException(const std::string& message) : Exception(message) {}
};

}  // namespace gloo

#define GLOO_ERROR_MSG(...) ::gloo::MakeString("[" __FILE__ ":", __LINE__, "] ", __VA_ARGS__)
#define GLOO_THROW(...) throw ::gloo::Exception(GLOO_ERROR_MSG(__VA_ARGS__))
#define GLOO_THROW_IO_EXCEPTION(...) throw ::gloo::IoException(GLOO_ERROR_MSG(__VA_ARGS__))
#define GLOO_THROW_INVALID_OPERATION_EXCEPTION(...) \
  throw ::gloo::InvalidOperationException(GLOO_ERROR_MSG(__VA_ARGS__))
