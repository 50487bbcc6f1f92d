#include "gloo_rocm/engine/rail.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "gloo_rocm/core/backoff.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

// All communicators of a process share one thread for each rail, which starts on first use.
std::shared_ptr<ProgressThread> thread_of_rail(int index) {
  struct Threads {
    std::mutex mutex;
    std::array<std::optional<ProgressThread>, kMaxRails> by_rail;
  };
  const std::shared_ptr<Threads> threads = per_process<Threads>();
  const std::lock_guard lock(threads->mutex);
  std::optional<ProgressThread>& thread = threads->by_rail[index];
  if (!thread) thread.emplace("gloo_rocm rail");
  return {threads, &*thread};
}

}  // namespace

bool Rail::watch(std::vector<pollfd>& events) const {
  if (is_done_) return false;
  if (is_flushing_) {
    for (const auto& links : links_) {
      if (!links->unflushed_peers().empty()) links->watch_send(links->unflushed_peers(), events);
    }
    return false;
  }
  return with_executor([&](const auto& executor) {
    executor.for_each_pending(
        [&](const Schedule::Send& send) { send.links->watch_send(send.peers, events); },
        [&](const Schedule::Receive& receive) {
          receive.links->watch_receive(receive.peer, events);
        });
    return executor.awaits_workspace();
  });
}

void Rail::unwatch(std::span<const pollfd> events) const {
  for (const auto& links : links_) links->unwatch(events);
}

AwaitedRanks Rail::awaited() const {
  AwaitedRanks ranks;
  if (is_done_) return ranks;
  if (is_flushing_) {
    for (const auto& links : links_)
      std::ranges::copy(links->unflushed_peers(), std::back_inserter(ranks.receivers));
    return ranks;
  }
  with_executor([&](const auto& executor) {
    executor.for_each_pending(
        [&](const Schedule::Send& send) {
          for (const int peer : send.links->awaited_readers(send.peers))
            ranks.receivers.push_back(peer);
        },
        [&](const Schedule::Receive& receive) { ranks.senders.push_back(receive.peer); });
  });
  return ranks;
}

bool Rail::is_at_start() const {
  return !is_done_ && with_executor([](const auto& executor) { return executor.is_at_start(); });
}

void Rail::abandon() noexcept {
  if (std::exchange(is_done_, true)) return;
  device_workspace_ != nullptr ? device_workspace_->abandon() : host_workspace_.abandon();
}

void Rail::throw_disagreement(const WrongLabel& error) const {
  const Label expected = with_executor([](const auto& executor) { return executor.label(); });
  throw RemoteError::mismatch(
      describe_disagreement(connections_.name(connections_.group().rank), CallHeader::of(expected),
                            connections_.name(error.peer), CallHeader::of(error.label)));
}

ThreadedRail::ThreadedRail(Connections& connections, Traffic traffic, int index, ScratchPool& pool)
    : notifier_(connections.notifier()),
      thread_(thread_of_rail(index)),
      rail_(connections, on_rail(traffic, index), pool) {}

ThreadedRail::~ThreadedRail() {
  thread_->remove(registration_);
  rail_.abandon();
}

void ThreadedRail::begin(const ScheduledTask& task, const CallHeader& header,
                         Workspace* device_workspace) {
  rail_.task() = task;
  rail_.begin(header, device_workspace);
  is_running_.store(true, std::memory_order_release);
  thread_->add(registration_);
}

bool ThreadedRail::is_done() const {
  if (is_running_.load(std::memory_order_acquire)) return false;
  if (error_) std::rethrow_exception(error_);
  return true;
}

void ThreadedRail::add_awaited(AwaitedRanks& ranks) const {
  const std::lock_guard lock(awaited_mutex_);
  ranks.senders.insert(ranks.senders.end(), awaited_.senders.begin(), awaited_.senders.end());
  ranks.receivers.insert(ranks.receivers.end(), awaited_.receivers.begin(),
                         awaited_.receivers.end());
}

void ThreadedRail::publish(AwaitedRanks ranks) {
  const std::lock_guard lock(awaited_mutex_);
  awaited_ = std::move(ranks);
}

bool ThreadedRail::release() {
  if (!rail_.is_done() && !error_) return true;
  is_running_.store(false, std::memory_order_release);
  notifier_.notify();
  return false;
}

Pollable::Activity ThreadedRail::poll() noexcept {
  int steps = 0;
  try {
    while (!error_ && steps < kStepsPerPoll && rail_.advance()) ++steps;
    rail_.wake_peers();
    if (steps > 0 && std::exchange(stalled_since_, std::nullopt)) publish({});
  } catch (const std::exception&) {
    error_ = std::current_exception();
  }
  if (steps > 0) has_moved_.store(true, std::memory_order_relaxed);
  return {steps > 0 || error_, !rail_.is_done()};
}

Deadline ThreadedRail::watch(std::vector<pollfd>& events) {
  if (!stalled_since_) stalled_since_ = Clock::now();
  publish(rail_.awaited());
  const Deadline never = Deadline::never();
  return rail_.watch(events) ? never.at_most(gpu_polling_interval(*stalled_since_)) : never;
}

}  // namespace gloo_rocm
