// The library's errors as PyTorch's. They keep their whole message, and gain their class's name.
#pragma once

#include <c10/util/Exception.h>

#include <chrono>
#include <exception>
#include <string>
#include <string_view>

namespace gloo_rocm::pytorch {

/// `TorchError` with the message "gloo_rocm <heading>: <cause>".
template <class TorchError = c10::DistBackendError>
TorchError torch_error(std::string_view heading, std::string_view cause) {
  return {{__func__, __FILE__, __LINE__}, c10::str("gloo_rocm ", heading, ": ", cause)};
}

/// For arguments that the library never gets to see.
template <class... Parts>
[[noreturn]] void refuse_call(const Parts&... parts) {
  throw torch_error("argument error", c10::str(parts...));
}

/// Throws the error of a wait() whose timeout has run out.
[[noreturn]] void give_up_waiting(const char* title, std::chrono::milliseconds timeout);

/// Throws the error of getDuration() for a call that has not been timed.
[[noreturn]] void refuse_untimed(const char* title);

/// Writes an error that can no longer be thrown to standard error.
void print_error(const std::exception_ptr& error) noexcept;

/// An exception that is not the library's is returned as it is. `location` follows the heading.
std::exception_ptr as_torch_error(const std::exception_ptr& error,
                                  const std::string& location = {});

}  // namespace gloo_rocm::pytorch
