// What one rank's communicator counts: its calls, their bytes, its waits, and the time in its
// current call.
//
// A call that does not wait pays two additions. It reads no clock and takes no lock, because
// everything about time is noted only once a wait has lasted for a while.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "gloo_rocm/fault/flight_recorder.h"
#include "gloo_rocm/status.h"
#include "gloo_rocm/status/wait_times.h"
#include "support/clock.h"

namespace gloo_rocm {

/// One thread at a time counts, and any thread may read.
class CallCounts {
 public:
  void count_collective(std::uint64_t bytes) { collectives_.add(bytes); }
  void count_message(bool is_send, std::uint64_t bytes) {
    (is_send ? sends_ : receives_).add(bytes);
  }

  void add_to(Statistics& statistics) const;

 private:
  struct Count {
    // With one writer, a load and a store do without the cost of an atomic addition.
    void add(std::uint64_t size) {
      calls.store(calls.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
      bytes.store(bytes.load(std::memory_order_relaxed) + size, std::memory_order_relaxed);
    }

    std::atomic<std::uint64_t> calls = 0;
    std::atomic<std::uint64_t> bytes = 0;
  };

  Count collectives_;
  Count sends_;
  Count receives_;
};

/// A rank's answer to "how are you doing?".
struct RankReport {
  RankStatus status;
  RecentWaits recent{};
};

/// Thread-safe.
class Counters {
 public:
  CallCounts driven;    ///< For the thread that drives the engine.
  CallCounts enqueued;  ///< For the thread that has locked the StreamQueue.

  /// Begins a wait, or says what the wait that goes on is now for. Its ranks are distinct.
  void await(Wait wait, Clock::time_point since);
  void end_wait() noexcept;

  /// The untagged collective with this number is under way. Its time counts from the first notice.
  void notice_collective(std::uint32_t sequence) const;

  /// A call of another kind, which the flight recorder does not have, is under way from now on.
  void set_other_call(std::optional<std::string> description) noexcept;

  Statistics statistics() const;

  /// Fills in what the rank has counted, and what it is doing.
  RankReport report(const FlightRecord& record) const;

 private:
  struct TimedWait {
    Wait wait;
    Clock::time_point since;    // Of the stall.
    Clock::time_point counted;  // Up to here it is in `times_`.
    std::optional<Clock::time_point> end{};
  };

  void count_wait() const;

  const RealClock::time_point birth_ = RealClock::now();

  // Reading brings these up to date, and changes nothing that a later reader sees.
  mutable std::mutex mutex_;
  mutable WaitTimes times_;
  mutable TimedWait wait_{};
  mutable std::optional<std::uint32_t> collective_;
  mutable RealClock::time_point start_of_collective_;
  std::optional<std::string> other_call_;
  RealClock::time_point start_of_other_call_;
};

}  // namespace gloo_rocm
