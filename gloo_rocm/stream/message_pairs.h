// Which enqueued messages the kernels match without the host. Both ranks of a pair must agree on
// that, although they may have enqueued messages before there were windows.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/stream/neighbourhood.h"

namespace gloo_rocm {

/// The arguments for a send to a neighbour, or for a receive from it.
PairArguments pair_arguments(const Neighbourhood& near, QueueState* state, unsigned neighbour,
                             bool is_send, std::uint64_t id);

/// The host matches the messages that come before the set-up. If a sender and its receiver have
/// enqueued equally many by then, the kernels match all later ones. Otherwise the host does.
class MessagePairs {
 public:
  explicit MessagePairs(int ranks) : offers_(ranks) {}

  /// Call it for each message that is enqueued before is_frozen().
  void count(const P2pCall& message, bool is_captured);

  /// No message may be enqueued from here until settle().
  void freeze(const Neighbourhood& near);
  bool is_frozen() const { return is_frozen_; }

  /// After freeze(), allgather this in place, and then call settle().
  std::span<std::byte> exchange() { return std::as_writable_bytes(std::span(offers_)); }
  void settle(const Neighbourhood& near);

  /// The peer's number among the neighbours, if the kernels match this message.
  std::optional<unsigned> neighbour_for(const P2pCall& message, const Neighbourhood& near) const;

 private:
  // A graph may be replayed any number of times.
  static constexpr std::uint64_t kUnknown = UINT64_MAX;

  template <class T>
  struct EachWay {
    T sends{};
    T receives{};
  };

  std::map<int, EachWay<std::uint64_t>> counts_;                            // By peer.
  std::vector<std::array<EachWay<std::uint64_t>, kMaxNeighbours>> offers_;  // By rank.
  bool is_frozen_ = false;
  std::array<EachWay<bool>, kMaxNeighbours> do_kernels_match_{};
};

}  // namespace gloo_rocm
