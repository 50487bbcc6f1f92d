#include "rccl/errors.h"

#include <array>
#include <cstdio>
#include <mutex>
#include <new>
#include <string>
#include <utility>

#include "rccl/per_thread.h"
#include "rccl/settings.h"

namespace gloo_rocm::rccl {
namespace {

// A watchdog may ask while the process exits, so this is never destroyed.
struct LastError {
  std::mutex mutex;
  std::string message;
};

LastError& last_error_of_process() {
  static auto& last = *new LastError;
  return last;
}

struct ErrorsOfThread {
  std::string last;
  std::string shown;  // What ncclGetLastError has returned.
};

std::pair<ncclResult_t, const char*> classify(const std::exception_ptr& cause) noexcept try {
  std::rethrow_exception(cause);
} catch (const InvalidArgument& error) {
  return {ncclInvalidArgument, error.what()};
} catch (const UsageError& error) {
  return {ncclInvalidUsage, error.what()};
} catch (const MismatchError& error) {
  return {ncclInvalidUsage, error.what()};
} catch (const AbortError& error) {
  return {ncclInvalidUsage, error.what()};
} catch (const PeerError& error) {
  return {ncclRemoteError, error.what()};
} catch (const TimeoutError& error) {
  return {ncclRemoteError, error.what()};
} catch (const DeviceError& error) {
  return {ncclUnhandledCudaError, error.what()};
} catch (const Error& error) {
  return {ncclSystemError, error.what()};
} catch (const std::bad_alloc&) {
  return {ncclSystemError, "out of memory"};
} catch (const std::exception& error) {
  return {ncclInternalError, error.what()};
} catch (...) {
  return {ncclInternalError, "an unknown exception"};
}

}  // namespace

// Many programs show only the result's fixed words, so the message is printed if a log is asked
// for. An error that is polled is printed once.
ncclResult_t note_error(const char* function, const std::exception_ptr& error) noexcept {
  const auto [result, cause] = classify(error);
  try {
    std::string message = concat("gloo_rocm: ", function, ": ", cause);
    std::string& own = per_thread<ErrorsOfThread>().last;
    if (message != own && is_log_wanted()) std::fputs((message + "\n").c_str(), stderr);
    LastError& last = last_error_of_process();
    const std::lock_guard lock(last.mutex);
    last.message = own = std::move(message);
  } catch (const std::bad_alloc&) {
    // The result has to do without a message.
  }
  return result;
}

}  // namespace gloo_rocm::rccl

const char* ncclGetErrorString(ncclResult_t result) {
  static constexpr std::array<const char*, ncclNumResults> kWords{
      "no error",
      "GPU error (ncclGetLastError or NCCL_DEBUG=WARN gives the cause)",
      "system error (ncclGetLastError or NCCL_DEBUG=WARN gives the cause)",
      "internal error (ncclGetLastError or NCCL_DEBUG=WARN gives the cause)",
      "invalid argument (ncclGetLastError or NCCL_DEBUG=WARN gives the cause)",
      "invalid usage (ncclGetLastError or NCCL_DEBUG=WARN gives the cause)",
      "another rank has failed (ncclGetLastError or NCCL_DEBUG=WARN names it)",
      "in progress"};
  const auto index = static_cast<std::size_t>(result);
  return index < kWords.size() ? kWords[index] : "unknown result";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) try {
  auto& [own, shown] = gloo_rocm::rccl::per_thread<gloo_rocm::rccl::ErrorsOfThread>();
  auto& last = gloo_rocm::rccl::last_error_of_process();
  const std::lock_guard lock(last.mutex);
  shown = own.empty() ? last.message : own;
  return shown.c_str();
} catch (const std::bad_alloc&) {
  return "out of memory";
}
