// The calls that can be measured, named as in the library, and which arguments each call takes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "support/names.h"

namespace gloo_rocm {

namespace bench {

enum class Collective : std::uint8_t {
  allreduce,
  broadcast,
  reduce,
  barrier,
  allgather,
  reduce_scatter,
  all_to_all,
  gather,
  scatter,
  allgatherv,
  reduce_scatterv,
  all_to_allv,
  gatherv,
  scatterv,
  allreduce_fused,
  broadcast_fused,
  allreduce_replicas,
  broadcast_replicas,
  send_recv,  ///< Each rank sends to the next and receives from the previous, both at once.
  ping_pong,  ///< Each even rank sends to the next, which then answers.
  one_way,    ///< As ping_pong, without the answer.
};

/// The collective of which `call` is the uneven, fused or replica form; otherwise `call`.
constexpr Collective plain_form(Collective call) {
  using enum Collective;
  switch (call) {
    case allgatherv: return allgather;
    case reduce_scatterv: return reduce_scatter;
    case all_to_allv: return all_to_all;
    case gatherv: return gather;
    case scatterv: return scatter;
    case allreduce_fused:
    case allreduce_replicas: return allreduce;
    case broadcast_fused:
    case broadcast_replicas: return broadcast;
    default: return call;
  }
}

constexpr bool is_form_of(Collective call, std::initializer_list<Collective> plain) {
  return std::ranges::find(plain, plain_form(call)) != plain.end();
}

constexpr bool takes_op(Collective call) {
  using enum Collective;
  return is_form_of(call, {allreduce, reduce, reduce_scatter});
}

constexpr bool takes_root(Collective call) {
  using enum Collective;
  return is_form_of(call, {broadcast, reduce, gather, scatter});
}

/// Whether a buffer of the call holds a share for each rank.
constexpr bool takes_shares(Collective call) {
  using enum Collective;
  return is_form_of(call, {allgather, reduce_scatter, all_to_all, gather, scatter});
}

constexpr bool takes_counts(Collective call) {
  return takes_shares(call) && call != plain_form(call);
}

constexpr bool takes_tensors(Collective call) {
  return call == Collective::allreduce_fused || call == Collective::broadcast_fused;
}

constexpr bool takes_replicas(Collective call) {
  return call == Collective::allreduce_replicas || call == Collective::broadcast_replicas;
}

constexpr bool takes_data(Collective call) {
  return call != Collective::barrier;
}

/// Whether the call has an output that may be separate from its input.
constexpr bool takes_output(Collective call) {
  return takes_data(call) && !takes_tensors(call) && !takes_replicas(call);
}

constexpr bool is_between_pairs(Collective call) {
  return call == Collective::ping_pong || call == Collective::one_way;
}

constexpr bool is_message(Collective call) {
  return call == Collective::send_recv || is_between_pairs(call);
}

/// In a ping-pong, each message waits for the previous message.
constexpr bool can_overlap(Collective call) {
  return call != Collective::ping_pong;
}

}  // namespace bench

template <>
inline constexpr auto kNames<bench::Collective> =
    std::to_array<std::string_view>({"allreduce",
                                     "broadcast",
                                     "reduce",
                                     "barrier",
                                     "allgather",
                                     "reduce_scatter",
                                     "all_to_all",
                                     "gather",
                                     "scatter",
                                     "allgatherv",
                                     "reduce_scatterv",
                                     "all_to_allv",
                                     "gatherv",
                                     "scatterv",
                                     "allreduce_fused",
                                     "broadcast_fused",
                                     "allreduce_replicas",
                                     "broadcast_replicas",
                                     "send_recv",
                                     "ping_pong",
                                     "one_way"});

}  // namespace gloo_rocm
