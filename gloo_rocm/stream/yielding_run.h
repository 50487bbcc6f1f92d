// Runs the plan kernel for the host, on the library's own stream.
//
// Blocking and asynchronous calls promise that communicators are independent, whatever hardware
// queues their streams share. So this kernel never holds its queue for long: where an enqueued
// call's kernel would go on waiting, it saves its position and returns. The host launches it again.
#pragma once

#include <atomic>
#include <bitset>
#include <utility>

#include "gloo_rocm/stream/launcher.h"

namespace gloo_rocm {

class YieldingRun {
 public:
  /// A process that takes turns on its GPU has nothing to wait for within its turn.
  YieldingRun(QueueDevice& device, Launcher::Prepared prepared, QueueControl& control,
              bool is_time_sliced)
      : device_(device), prepared_(std::move(prepared)), control_(control) {
    PlanArguments& arguments = prepared_.arguments;
    arguments.failure = {&control, is_time_sliced ? 0 : kPollsBeforeYielding, /*yields=*/1, 0};
    arguments.poisoned_blocks = 0;
  }
  YieldingRun(const YieldingRun&) = delete;
  YieldingRun& operator=(const YieldingRun&) = delete;

  /// Returns once the kernel can write nothing more.
  ~YieldingRun() {
    if (is_launched_) device_.cancel();
  }

  /// Launches the kernel, or sees whether it has returned. A kernel that fails reports that in the
  /// QueueControl, and its run is never done.
  Progress advance() {
    if (!is_launched_) {
      device_.launch_cancellable(prepared_.arguments);
      prepared_.arguments.resumes = 1;
      is_launched_ = true;
      ++launches_;
      return Progress::none;
    }
    if (!device_.is_idle()) return Progress::none;
    is_launched_ = false;
    last_ended_ = launches_;
    for (std::size_t i = 0; i < awaited_.size(); ++i) awaited_[i] = take(control_.awaited[i]);
    const bool has_moved = take(control_.has_moved);
    return !take(control_.has_yielded) ? Progress::done
           : has_moved                 ? Progress::some
                                       : Progress::none;
  }

  /// Launches count from 1. The neighbours are those that launch last_ended() was waiting for.
  unsigned launches() const { return launches_; }
  unsigned last_ended() const { return last_ended_; }
  bool awaits(std::size_t neighbour) const { return awaited_[neighbour]; }

 private:
  static constexpr std::uint32_t kPollsBeforeYielding = 256;

  static bool take(std::uint32_t& word) { return std::atomic_ref(word).exchange(0) != 0; }

  QueueDevice& device_;
  Launcher::Prepared prepared_;
  QueueControl& control_;
  bool is_launched_ = false;
  unsigned launches_ = 0;
  unsigned last_ended_ = 0;
  std::bitset<kMaxNeighbours> awaited_;
};

}  // namespace gloo_rocm
