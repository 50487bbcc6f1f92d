// The enqueued messages whose kernels have long been waiting for a neighbour's kernel. The host
// keeps their timeouts, and recalls a send that would otherwise wait for ever.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "gloo_rocm/engine/stall_timer.h"
#include "gloo_rocm/stream/message_proxy.h"
#include "gloo_rocm/stream/neighbourhood.h"

namespace gloo_rocm {

/// NeighbourGates::blocked_sends, by neighbour.
using BlockedSends = std::array<std::uint32_t, kMaxNeighbours>;

/// Whether `receiver` is held up by a chain of sends that leads back to `sender`, or to a rank
/// whose sends are not known.
bool may_be_deadlocked(const BlockedSends& blocked, unsigned sender, unsigned receiver);

/// For the thread that drives the engine.
class MessageWaits {
 public:
  explicit MessageWaits(Connections& connections) : connections_(connections) {}

  /// Reads the mailboxes of the messages that may be running. Returns whether a wait has begun or
  /// ended, or a receiver that a send is waiting for has moved on.
  bool update(const MessageProxy& messages, const Neighbourhood& near);

  bool is_empty() const { return waits_.empty(); }
  bool has_sends() const;

  /// Tells the oldest wait from all others, even in replays, and from the numbers of collectives.
  std::uint64_t oldest_number() const {
    const auto& [serial, wait] = *waits_.begin();
    return (serial % (1 << 28) + 1) << 32 | wait.number;
  }

  /// Adds the ranks that the kernels are waiting for.
  void add_awaited(std::vector<int>& ranks) const;

  /// Throws LinkError if a kernel has still been waiting for this neighbour after that heartbeat.
  void check_gone(unsigned neighbour, std::uint32_t gone_since);

  /// Throws CallTimeout if a kernel has waited for its timeout.
  void check_stall();

  /// The message for which a check has thrown, or else the oldest. There must be one.
  std::string describe_failed() const;
  bool has_failed() const { return failed_ != 0; }

  /// Cancels the receives that have no message.
  void cancel_receives(const Neighbourhood& near) const;

 private:
  struct Wait {
    MessageRecord record;
    std::uint32_t number = 0;  ///< Among the long waits of its mailbox, from 1.
    std::uint32_t heartbeat = 0;
    StallTimer stall{};
  };

  // How far a neighbour's receives have come, and since when a send has been waiting for more.
  struct Receiver {
    std::uint64_t reached = UINT64_MAX;
    Clock::time_point since;
  };

  bool recall_blocked_sends(const MessageProxy& messages, const Neighbourhood& near);
  static void recall(const Wait& wait);

  Connections& connections_;
  std::map<std::uint64_t, Wait> waits_;  // By serial number.
  std::array<Receiver, kMaxNeighbours> receivers_{};
  std::uint64_t failed_ = 0;  // A serial number.
};

}  // namespace gloo_rocm
