#include "gloo_rocm/work.h"

#include <algorithm>

#include "gloo_rocm/completion_queue.h"
#include "gloo_rocm/engine/completion.h"
#include "gloo_rocm/error.h"
#include "gloo_rocm/p2p/point_to_point.h"
#include "support/text.h"

namespace gloo_rocm {

bool Work::is_done() const noexcept {
  return !completion_ || completion_->is_done();
}

void Work::wait() const {
  if (completion_) completion_->wait(Deadline::never());
}

bool Work::wait_for(std::chrono::milliseconds timeout) const {
  return !completion_ || completion_->wait(Deadline::after(timeout));
}

// Unlike a timeout, the caller's deadline also comes nearer while the process is stopped.
bool Work::wait_until(std::chrono::steady_clock::time_point deadline) const {
  while (completion_) {
    const RealClock::time_point now = RealClock::now();
    const Clock::duration sleep = std::min(std::max(deadline, now) - now, Clock::kTick);
    if (completion_->wait(Deadline::never().at_most(sleep))) break;
    if (RealClock::now() >= deadline) return false;
  }
  return true;
}

int Work::sender() const {
  wait();
  if (!completion_ || completion_->sender() < 0)
    throw InvalidArgument("sender: this Work is not that of a recv");
  return completion_->sender();
}

std::size_t Work::received_bytes() const {
  wait();
  if (!completion_ || completion_->sender() < 0)
    throw InvalidArgument("received_bytes: this Work is not that of a recv");
  return completion_->message_bytes();
}

bool Work::cancel() const {
  return completion_ && completion_->change_message(&PointToPoint::cancel);
}

bool Work::detach_buffer() const {
  return is_done() || completion_->change_message(&PointToPoint::detach_buffer) || is_done();
}

bool Work::set_timeout(std::chrono::milliseconds timeout) const {
  if (timeout.count() <= 0) {
    throw InvalidArgument(
        concat("set_timeout: the timeout must be positive, not ", timeout.count(), " ms"));
  }
  return completion_ && completion_->change_message([timeout](PointToPoint& p2p, P2pCall& call) {
    return p2p.set_timeout(call, timeout);
  });
}

void Work::on_done(Callback callback) const {
  if (!callback) throw InvalidArgument("on_done: the callback is empty");
  completion_ ? completion_->on_done(std::move(callback)) : callback(nullptr);
}

CompletionQueue::CompletionQueue() : calls_(std::make_shared<detail::EndedCalls>()) {}

CompletionQueue::~CompletionQueue() = default;

void CompletionQueue::add(const Work& work, std::uint64_t id) {
  calls_->add(work.completion_, id);
}

std::optional<CompletionQueue::Entry> CompletionQueue::wait_for(std::chrono::milliseconds timeout) {
  return calls_->wait(Deadline::after(timeout));
}

}  // namespace gloo_rocm
