// Runs one task of a blocking or asynchronous call with the plan kernel, and is that kernel's
// proxy.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "gloo_rocm/engine/proxy.h"

namespace gloo_rocm {

/// For the thread that drives the engine. It never blocks, except in abandon().
class KernelTask {
 public:
  KernelTask(Connections& connections, Traffic traffic, StreamQueue& queue)
      : connections_(connections), queue_(queue), proxy_(connections, traffic) {}

  /// The queue must be reserved. Returns false if it is to be tried again.
  bool try_to_begin(const Task& task, const CallHeader& header, std::chrono::milliseconds timeout);

  Progress advance();
  std::vector<int> awaited() const;
  Proxy& proxy() { return proxy_; }

  /// Returns once nothing writes to the task's buffers any more.
  void abandon() noexcept;

 private:
  void check_neighbours();

  Connections& connections_;
  StreamQueue& queue_;
  Proxy proxy_;
  std::unique_ptr<YieldingRun> run_;

  // By neighbour: the first launch after it was known to be dead or to have left, or 0.
  std::array<unsigned, kMaxNeighbours> gone_before_{};
};

}  // namespace gloo_rocm
