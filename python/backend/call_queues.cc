#include "python/backend/call_queues.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "gloo_rocm/calls.h"
#include "python/backend/errors.h"
#include "python/backend/interpreter.h"
#include "python/backend/streams.h"

namespace gloo_rocm::pytorch {
namespace {

// Programs may number their messages with tags, so tags have to share queues.
constexpr std::uint32_t kQueuesPerPeer = 8;

constexpr std::chrono::microseconds kPollInterval{50};

}  // namespace

Completion::Pointer Completion::of(c10::Stream stream) {
  c10::Event event(stream.device_type());
  event.record(stream);
  return std::make_shared<const Completion>(
      Completion{stream, std::move(event), is_capturing(stream)});
}

// The runtime refuses a dependency that enters or leaves a graph. It is the program that orders a
// replay against other calls.
void Completion::block(c10::Stream waiter) const {
  if (waiter != stream && is_capturing(is_captured ? stream : waiter) == is_captured)
    event.block(waiter);
}

// The runtime's own wait has no time limit, and could not be interrupted.
bool Completion::await(Deadline deadline) const {
  const WithoutGil unlocked;
  const auto has_ended = [this](std::chrono::milliseconds time) {
    const Deadline end = Deadline::after(time);
    while (!event.query()) {
      if (end.has_passed()) return false;
      std::this_thread::sleep_for(kPollInterval);
    }
    return true;
  };
  return wait_interruptibly(has_ended, deadline);
}

CallQueue::Entry CallQueue::add(Completion::Pointer completion) {
  const std::lock_guard lock(mutex_);
  has_captured_ |= completion->is_captured;
  if (!completion->is_captured) last_uncaptured_ = completion;
  last_ = {std::move(completion), last_.number + 1};
  return last_;
}

Completion::Pointer CallQueue::last() const {
  const std::lock_guard lock(mutex_);
  return last_.completion;
}

Completion::Pointer CallQueue::last_uncaptured() const {
  const std::lock_guard lock(mutex_);
  return last_uncaptured_;
}

Completion::Pointer CallQueue::last_required() const {
  const std::lock_guard lock(mutex_);
  return last_required_.completion;
}

Completion::Pointer CallQueue::abandoned() const {
  const std::lock_guard lock(mutex_);
  return abandoned_;
}

bool CallQueue::has_captured() const {
  const std::lock_guard lock(mutex_);
  return has_captured_;
}

void CallQueue::require(const Entry& call) {
  const std::lock_guard lock(mutex_);
  if (!is_closed_ && !call.completion->is_captured && call.number > last_required_.number)
    last_required_ = call;
}

void CallQueue::abandon(const Entry& call) {
  const std::lock_guard lock(mutex_);
  abandoned_ = call.completion;
}

void CallQueue::close(const std::exception_ptr& failure) {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  failure_ = failure;
}

std::exception_ptr CallQueue::outcome(const Entry& call) const {
  const std::lock_guard lock(mutex_);
  if (failure_ || call.completion->is_captured || call.number <= last_required_.number)
    return failure_;
  return std::make_exception_ptr(torch_error(
      "error", "the process group was destroyed before the program had waited for this receive"));
}

bool CallQueues::claim(c10::Device gpu) {
  const std::lock_guard lock(mutex_);
  if (!gpu_) gpu_ = gpu;
  return gpu_ == gpu;
}

std::optional<c10::Device> CallQueues::gpu() const {
  const std::lock_guard lock(mutex_);
  return gpu_;
}

CallQueues::Key CallQueues::key_of(const Envelope& message) {
  return {message.is_receive, message.peer, message.tag % kQueuesPerPeer};
}

std::shared_ptr<CallQueue> CallQueues::queue_for(const std::optional<Envelope>& message) {
  const std::lock_guard lock(mutex_);
  if (message) {
    if (const auto found = messages_.find(key_of(*message)); found != messages_.end())
      return found->second;
  } else if (collectives_) {
    return collectives_;
  }
  const c10::Device gpu = gpu_.value();
  auto queue = std::make_shared<CallQueue>(
      message && message->is_receive ? receive_stream(gpu) : communication_stream(gpu));
  return (message ? messages_[key_of(*message)] : collectives_) = std::move(queue);
}

void CallQueues::await_earlier(const Envelope& message) const {
  std::vector<Completion::Pointer> earlier;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, queue] : messages_) {
      Envelope match = message;
      if (match.peer == kAnyRank) match.peer = std::get<1>(key);
      if (key == key_of(match)) earlier.push_back(queue->last_uncaptured());
    }
  }
  for (const Completion::Pointer& each : earlier) {
    if (each) each->await();
  }
}

std::vector<std::shared_ptr<CallQueue>> CallQueues::all() const {
  std::vector<std::shared_ptr<CallQueue>> queues;
  const std::lock_guard lock(mutex_);
  if (collectives_) queues.push_back(collectives_);
  for (const auto& [key, queue] : messages_) queues.push_back(queue);
  return queues;
}

std::vector<Completion::Pointer> CallQueues::unfinished() const {
  std::vector<Completion::Pointer> ends;
  for (const std::shared_ptr<CallQueue>& queue : all()) {
    ends.push_back(queue->last_required());
    if (queue->has_captured())
      ends.push_back(Completion::of(current_stream(queue->stream().device())));
  }
  std::erase_if(ends, [](const Completion::Pointer& end) {
    return !end || end->is_captured || end->event.query();
  });
  return ends;
}

bool CallQueues::has_abandoned_call() const {
  return std::ranges::any_of(all(), [](const std::shared_ptr<CallQueue>& queue) {
    const Completion::Pointer end = queue->abandoned();
    return end && !end->event.query();
  });
}

void CallQueues::close(const std::exception_ptr& failure) const {
  for (const std::shared_ptr<CallQueue>& queue : all()) queue->close(failure);
}

}  // namespace gloo_rocm::pytorch
