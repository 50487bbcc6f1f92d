// Turns exceptions into results and messages, so that none crosses the C boundary.
#pragma once

#include <exception>
#include <type_traits>

#include "gloo_rocm/error.h"
#include "rccl/include/rccl/rccl.h"
#include "support/text.h"

namespace gloo_rocm::rccl {

/// The arguments are valid, but the call is not, at this moment or in this library.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Makes `error` the last error, and returns its result. `function` starts its message.
ncclResult_t note_error(const char* function, const std::exception_ptr& error) noexcept;

/// Runs the body of an exported function. The body returns a result, or nothing for a success.
template <class Body>
ncclResult_t guard(const char* function, Body body) noexcept try {
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return ncclSuccess;
  } else {
    return body();
  }
} catch (...) {
  return note_error(function, std::current_exception());
}

/// What a pointer argument points to. Throws InvalidArgument if it is null.
template <class T>
T& required(T* argument, const char* name) {
  if (argument == nullptr) throw InvalidArgument(concat(name, " is null"));
  return *argument;
}

}  // namespace gloo_rocm::rccl
