#include "gloo_rocm/engine/side_rail.h"

#include <array>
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

SideRail::SideRail(Mesh& mesh, int index, ScratchPool& pool)
    : bell_(mesh.bell()),
      thread_(thread_of_rail(index)),
      rail_(mesh, on_rail(Traffic::collectives, index), pool) {}

SideRail::~SideRail() {
  thread_->dismiss(seat_);
  rail_.abandon();
}

void SideRail::begin(const ScheduledTask& task, const CallHeader& call, Workspace* staging) {
  rail_.task() = task;
  rail_.begin(call, staging);
  is_running_.store(true, std::memory_order_release);
  thread_->serve(seat_);
}

bool SideRail::is_done() const {
  if (is_running_.load(std::memory_order_acquire)) return false;
  if (error_) std::rethrow_exception(error_);
  return true;
}

void SideRail::name_awaited(Awaited& ranks) const {
  const std::lock_guard lock(awaited_mutex_);
  ranks.silent.insert(ranks.silent.end(), awaited_.silent.begin(), awaited_.silent.end());
  ranks.deaf.insert(ranks.deaf.end(), awaited_.deaf.begin(), awaited_.deaf.end());
}

void SideRail::publish(Awaited ranks) {
  const std::lock_guard lock(awaited_mutex_);
  awaited_ = std::move(ranks);
}

bool SideRail::disown() {
  if (!rail_.is_done() && !error_) return true;
  is_running_.store(false, std::memory_order_release);
  bell_.ring();
  return false;
}

Charge::Turn SideRail::take_turn() noexcept {
  int steps = 0;
  try {
    while (!error_ && steps < kStepsPerTurn && rail_.advance()) ++steps;
    rail_.wake_peers();
    if (steps > 0 && std::exchange(stalled_since_, std::nullopt)) publish({});
  } catch (const std::exception&) {
    error_ = std::current_exception();
  }
  if (steps > 0) has_moved_.store(true, std::memory_order_relaxed);
  return {steps > 0 || error_, !rail_.is_done()};
}

Deadline SideRail::watch(std::vector<pollfd>& events) noexcept try {
  if (!stalled_since_) stalled_since_ = Clock::now();
  publish(rail_.awaited());
  const Deadline never = Deadline::never();
  return rail_.watch(events) ? never.at_most(gpu_polling_interval(*stalled_since_)) : never;
} catch (const std::exception&) {
  error_ = std::current_exception();
  return Deadline::passed();
}

}  // namespace gloo_rocm
