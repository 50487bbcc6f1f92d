#include "compat/communicators.h"

#include <utility>

namespace gloo::compat {

using namespace std::chrono_literals;

void SharedCommunicators::open(std::unique_ptr<Communicators> communicators) {
  const std::lock_guard lock(mutex_);
  communicators_ = std::move(communicators);
  if (failure_) abort_communicators(*failure_);
}

void SharedCommunicators::abort_communicators(const std::string& cause) {
  if (!communicators_) return;
  communicators_->main.abort(cause);
  communicators_->unbound.abort(cause);
}

void SharedCommunicators::check() const {
  if (!has_failed_) return;
  const std::lock_guard lock(mutex_);
  throw IoException(*failure_);
}

IoException SharedCommunicators::fail(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  if (!failure_) {
    failure_ = cause;
    has_failed_ = true;
    abort_communicators(cause);
  }
  return IoException(*failure_);
}

IoException SharedCommunicators::time_out(std::chrono::milliseconds timeout,
                                          const std::string& call, const std::string& detail) {
  return fail(
      MakeString("Timed out waiting ", timeout.count(), "ms for ", call, " to complete: ", detail));
}

IoException SharedCommunicators::explain(const std::exception& error) {
  const bool is_alone = dynamic_cast<const gloo_rocm::PeerError*>(&error) != nullptr;
  return is_alone && !has_failed_ ? IoException(error.what()) : fail(error.what());
}

// A receive loses its message again if the sender gives up, so it is cancelled more than once.
void SharedCommunicators::release_buffer(const gloo_rocm::Work& work,
                                         std::chrono::milliseconds timeout) noexcept {
  constexpr std::chrono::milliseconds kRetry = 50ms;
  for (; !work.is_done(); timeout -= kRetry) {
    try {
      if (timeout < 0ms) fail("a buffer was destroyed during a transfer that did not end");
      if (work.cancel() || work.detach_buffer()) return;
      work.wait_for(kRetry);
    } catch (const gloo_rocm::InvalidArgument&) {
      return;  // This is a forked child, in which nothing uses the buffer.
    } catch (const std::exception&) {
      continue;  // The call has failed, or there is no memory for the copy.
    }
  }
}

// No user is missed: it counts itself before it checks for a failure.
void SharedCommunicators::close() {
  {
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = kIsClosed;
    has_failed_ = true;
    if (blocking_users_ > 0) abort_communicators(kIsClosed);
  }
  std::unique_ptr<Communicators> leaving;  // Its destructor waits, so it must outlast the locks.
  const std::scoped_lock locks(users_mutex_, mutex_);
  leaving = std::move(communicators_);
}

}  // namespace gloo::compat
