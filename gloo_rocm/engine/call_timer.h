// Tells the counters which call an engine is in, and whom it is waiting for.
//
// An engine may have calls in several queues. The counters hear of only one at a time, so no time
// counts twice: an untagged collective, or else a tagged one, an enqueued call or a message.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "gloo_rocm/engine/queue_monitor.h"
#include "gloo_rocm/engine/tagged_collectives.h"
#include "gloo_rocm/p2p/point_to_point.h"

namespace gloo_rocm {

enum class EngineQueue : std::uint8_t { collectives, tagged, enqueued, p2p, unknown };

/// For the thread that drives the engine.
class CallTimer {
 public:
  CallTimer(Counters& counters, const Collectives& collectives,
            const std::unique_ptr<TaggedCollectives>& tagged, const QueueMonitor& monitor,
            PointToPoint& p2p)
      : counters_(counters),
        collectives_(collectives),
        tagged_(tagged),
        monitor_(monitor),
        p2p_(p2p) {}

  /// The engine has made no progress since then. Throws std::bad_alloc.
  void on_wait(Clock::time_point since);

  /// As on_wait(). Describing a call takes time that only a sleeping engine has to spare.
  void on_sleep();

  void on_progress(EngineQueue queue) noexcept {
    if (waiting_ || described_) note_progress(queue);
  }

  /// The engine has no work left, or has failed.
  void on_idle() noexcept {
    if (waiting_) end_wait();
    if (described_) end_other_call();
  }

 private:
  template <class Visit>
  void for_first_other_queue(Visit visit) const;
  std::optional<std::uint64_t> other_call() const;
  bool is_still_waiting() const;
  void note_progress(EngineQueue queue) noexcept;
  void end_wait() noexcept;
  void end_other_call() noexcept;

  Counters& counters_;
  const Collectives& collectives_;
  const std::unique_ptr<TaggedCollectives>& tagged_;
  const QueueMonitor& monitor_;
  PointToPoint& p2p_;
  std::optional<EngineQueue> waiting_;      // The queue whose wait the counters have.
  std::optional<std::uint64_t> described_;  // The other call that the counters have.
};

}  // namespace gloo_rocm
