// A communicator's last few collectives, and the ranks that it is waiting for. The thread that
// drives the communicator writes the record, and the event loop reads it to answer other ranks.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "gloo_rocm/core/call_header.h"
#include "support/wire.h"

namespace gloo_rocm {

/// A rank's answer to "which call are you in?".
struct FlightRecord {
  std::vector<CallHeader> calls;  ///< The rank's last collectives, the oldest first.
  bool is_in_call = false;        ///< The last of `calls` has not ended.
  std::vector<int> awaited;       ///< The ranks that the rank is asleep for, in any call.

  // Enqueued calls, which have numbers of their own.
  std::optional<CallHeader> last_enqueued{};
  std::optional<CallHeader> stalled{};  ///< Its kernel is waiting for another rank.
  bool has_graphs = false;              ///< Replays make the number of `last_enqueued` too low.
  bool is_last_enqueued = false;  ///< None of `calls` is later. It is not sent to other ranks.

  bool is_leaving = false;  ///< It only waits for its sends, and starts no further call.

  /// False only if that is certain.
  bool may_have_enqueued(std::uint32_t sequence) const {
    return has_graphs || (last_enqueued && !precedes(last_enqueued->sequence, sequence));
  }

  /// The first call that has not ended on that rank.
  std::uint32_t next_sequence() const {
    return calls.empty() ? 0 : calls.back().sequence + (is_in_call ? 0 : 1);
  }
  bool has_entered(std::uint32_t sequence) const {
    return !calls.empty() && !precedes(calls.back().sequence, sequence);
  }

  /// The collective that the rank has made last, enqueued or not. Only for a rank's own record.
  std::optional<CallHeader> last_call() const {
    if (is_last_enqueued) return last_enqueued;
    return calls.empty() ? std::nullopt : std::optional(calls.back());
  }

  void write(WireWriter& writer) const;

  /// Throws ConnectionError.
  static FlightRecord read(WireReader& reader, int group_size);
};

class FlightRecorder {
 public:
  /// Entering and leaving cost a few plain stores. `call` has no sequence number yet.
  void enter(const CallHeader& call, std::uint32_t sequence) {
    const std::uint64_t entered = entered_.load(std::memory_order_relaxed);
    const auto [numbers, count, rest] = call.label();
    auto& entry = ring_[entered % kRing];
    entry[0].store(numbers | sequence, std::memory_order_release);
    entry[1].store(count, std::memory_order_release);
    entry[2].store(rest, std::memory_order_release);
    entered_.store(entered + 1, std::memory_order_release);
  }
  void leave() { left_.store(entered_.load(std::memory_order_relaxed), std::memory_order_release); }

  void await(std::vector<int> ranks);
  void set_leaving(bool is_leaving);

  /// Any thread may call enqueue().
  void enqueue(const CallHeader& call, bool is_captured);
  void stall(const std::optional<CallHeader>& enqueued_call);

  FlightRecord read() const;

 private:
  static constexpr std::uint64_t kRing = 64;
  static constexpr std::uint64_t kRemembered = 8;

  std::array<std::array<std::atomic<std::uint64_t>, 3>, kRing> ring_{};
  std::atomic<std::uint64_t> entered_ = 0;
  std::atomic<std::uint64_t> left_ = 0;

  mutable std::mutex mutex_;
  std::uint64_t entered_at_last_enqueue_ = 0;
  FlightRecord rest_;  // All but the calls in the ring.
};

}  // namespace gloo_rocm
