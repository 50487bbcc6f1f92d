#include "python/backend/errors.h"

#include <iostream>

#include "gloo_rocm/error.h"

namespace gloo_rocm::pytorch {
namespace {

template <class Class>
bool is_a(const Error& error) {
  return dynamic_cast<const Class*>(&error) != nullptr;
}

const char* class_of(const Error& error) {
  if (is_a<InvalidArgument>(error)) return "argument error";
  if (is_a<TimeoutError>(error)) return "timeout error";
  if (is_a<MismatchError>(error)) return "mismatch error";
  if (is_a<AbortError>(error)) return "abort error";
  if (is_a<ExcludedError>(error)) return "exclusion error";
  if (is_a<DeviceError>(error)) return "device error";
  return "error";
}

}  // namespace

void give_up_waiting(const char* title, std::chrono::milliseconds timeout) {
  throw torch_error("timeout error", c10::str(title, " has not ended within the ", timeout.count(),
                                              " ms given to wait(). It goes on."));
}

void refuse_untimed(const char* title) {
  refuse_call(title, " has not been timed; call the group's _enable_collectives_timing() first");
}

void print_error(const std::exception_ptr& error) noexcept {
  try {
    std::rethrow_exception(error);
  } catch (const c10::Error& cause) {
    std::cerr << cause.what_without_backtrace() << '\n';
  } catch (const std::exception& cause) {
    std::cerr << cause.what() << '\n';
  }
}

std::exception_ptr as_torch_error(const std::exception_ptr& error, const std::string& location) {
  try {
    std::rethrow_exception(error);
  } catch (const PeerError& cause) {
    return std::make_exception_ptr(
        torch_error<c10::DistNetworkError>("peer error" + location, cause.what()));
  } catch (const Error& cause) {
    return std::make_exception_ptr(torch_error(class_of(cause) + location, cause.what()));
  } catch (const std::exception&) {
    return error;
  }
}

}  // namespace gloo_rocm::pytorch
