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

namespace gloo_rocm {

/// For the thread that drives the engine.
class MessageWaits {
 public:
  explicit MessageWaits(Connections& connections) : connections_(connections) {}

  /// Reads the mailboxes of the messages that may be running.
  void update(const MessageProxy& messages, const Neighbourhood& near);

  bool is_empty() const { return waits_.empty(); }
  bool has_sends() const;

  /// Adds the ranks that the kernels are waiting for.
  void add_awaited(std::vector<int>& ranks) const;

  /// As QueueControl::awaited.
  std::uint32_t last_heartbeat_awaiting(unsigned neighbour) const;

  /// Throws CallTimeout if a kernel has waited for its timeout.
  void check_stall();

  /// The message that has timed out, or else the oldest. There must be one.
  std::string describe_failed() const;

  /// Cancels the receives that have no message.
  void cancel_receives() const;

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

  void recall_blocked_sends(const MessageProxy& messages, const Neighbourhood& near);
  static void recall(const Wait& wait);

  Connections& connections_;
  std::map<std::uint64_t, Wait> waits_;  // By serial number.
  std::array<Receiver, kMaxNeighbours> receivers_{};
  std::uint64_t timed_out_ = 0;
};

}  // namespace gloo_rocm
