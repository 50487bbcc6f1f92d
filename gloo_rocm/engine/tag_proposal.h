// The fast way for a small group to agree on its next tagged collective.
//
// Each rank sends every other rank one frame that names the call which it would run. All ranks see
// all frames, so all come to the same verdict. If the call's first round is such an exchange
// anyway, its transfers are the frames, and the agreement costs nothing. A rank looks at the labels
// before it receives, so after a rejection it can drop the frames, and has written no output.
#pragma once

#include <optional>
#include <vector>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/group/connections.h"

namespace gloo_rocm {

class Collectives;

/// In a larger group, a frame for each pair of ranks costs more than a negotiation through rank 0.
inline constexpr int kLargestProposingGroup = 8;

/// Whether a tagged task is so small that the algorithm `all_pairs`, which a proposal carries,
/// beats one with fewer messages that has to wait for the proposal.
inline bool fits_in_proposal(const PlanKey& key, int group_size) {
  const auto& traits = key.traits;
  return key.kind == PlanKey::Kind::collective && key.algorithm == Algorithm::automatic &&
         (traits.collective == Collective::allreduce || traits.collective == Collective::barrier) &&
         !traits.is_on_device && traits.bytes <= 4 << 10 && group_size <= kLargestProposingGroup;
}

class TagProposal {
 public:
  /// The `queue` runs the calls that are accepted, over the same links.
  TagProposal(Connections& connections, Collectives& queue)
      : connections_(connections), queue_(queue) {}

  /// The queue must be idle.
  void begin(CollectiveCall& call);

  /// Does what can be done without waiting. Once it is done, the queue has the call if all ranks
  /// have proposed it, and is otherwise idle.
  Progress advance();

  void watch(std::vector<pollfd>& events);
  std::vector<int> awaited() const;

  /// After a failure: takes the call out of the queue again.
  void abandon() noexcept;

 private:
  struct Peer {
    int rank = 0;
    Links* links = nullptr;
    Outgoing outgoing{};
    Incoming incoming{};
    bool is_sent = false;
    bool is_received = false;
    std::optional<Envelope> envelope{};  // Of the peer's frame, once that has begun to arrive.
  };

  bool try_to_start();
  bool send();
  bool peek();
  bool drop_frames();
  bool note(Progress progress);

  Connections& connections_;
  Collectives& queue_;
  std::vector<Peer> peers_;

  CollectiveCall* call_ = nullptr;
  Label label_{};
  bool has_started_ = false;
  bool has_sent_ = false;
  bool carries_data_ = false;  // If so, the queue has the call, and sends this rank's frames.
  bool has_moved_ = false;
  std::vector<std::byte> dropped_;
};

}  // namespace gloo_rocm
