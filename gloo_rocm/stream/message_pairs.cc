#include "gloo_rocm/stream/message_pairs.h"

namespace gloo_rocm {

PairArguments pair_arguments(const Neighbourhood& near, QueueState* state, unsigned neighbour,
                             bool is_send, std::uint64_t id) {
  const auto header_of = [&near](unsigned owner) {
    return reinterpret_cast<WindowHeader*>(near.windows[owner].for_kernels.window);
  };
  const unsigned sender = is_send ? near.self : neighbour;
  const unsigned receiver = is_send ? neighbour : near.self;
  const std::size_t slots = kMessageRingsBytes / (near.ranks.size() - 1) / kChunkBytes;
  NeighbourGates* gates = near.windows[receiver].for_kernels.gates;
  return {.state = state,
          .order = (is_send ? state->sends : state->receives) + neighbour,
          .own = header_of(near.self)->messages + neighbour,
          .other = header_of(neighbour)->messages + near.self,
          .ring = reinterpret_cast<std::byte*>(header_of(receiver) + 1) +
                  index_in_window(sender, receiver) * slots * kChunkBytes,
          .gate = near.is_gated[neighbour] ? gates->started_sends + sender : nullptr,
          .id = id,
          .slots = static_cast<std::uint32_t>(slots),
          .neighbour = neighbour};
}

void MessagePairs::count(const P2pCall& message, bool is_captured) {
  if (!message.is_stream_ordered) return;
  EachWay<std::uint64_t>& counts = counts_[message.peer];
  std::uint64_t& count = message.is_send ? counts.sends : counts.receives;
  count = is_captured || count == kUnknown ? kUnknown : count + 1;
}

void MessagePairs::freeze(const Neighbourhood& near) {
  is_frozen_ = true;
  for (std::size_t i = 0; i < near.ranks.size(); ++i)
    offers_[near.group.rank][i] = counts_[near.ranks[i]];
}

void MessagePairs::settle(const Neighbourhood& near) {
  const auto agree = [](std::uint64_t a, std::uint64_t b) { return a == b && a != kUnknown; };
  for (std::size_t i = 0; i < near.ranks.size(); ++i) {
    if (i == near.self) continue;
    const EachWay<std::uint64_t>& own = offers_[near.group.rank][i];
    const EachWay<std::uint64_t>& other = offers_[near.ranks[i]][near.self];
    do_kernels_match_[i] = {agree(own.sends, other.receives), agree(own.receives, other.sends)};
  }
}

std::optional<unsigned> MessagePairs::neighbour_for(const P2pCall& message,
                                                    const Neighbourhood& near) const {
  const std::optional<unsigned> neighbour = near.number_of(message.peer);
  if (!neighbour || !message.is_stream_ordered) return std::nullopt;
  const auto [sends, receives] = do_kernels_match_[*neighbour];
  return (message.is_send ? sends : receives) ? neighbour : std::nullopt;
}

}  // namespace gloo_rocm
