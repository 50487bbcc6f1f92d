// What a call would cost, worked out from its plans and tiles. Nothing here is measured.
#pragma once

#include <cstdint>

#include "gloo_rocm/plan/selection.h"

namespace gloo_rocm {

/// The assumptions. Arithmetic and copies within a rank are free, and the network has no bottleneck
/// but the hosts' own ports.
inline constexpr std::int64_t kNetworkLatencyNs = 20'000;
inline constexpr std::int64_t kSharedMemoryLatencyNs = 1'000;
inline constexpr std::int64_t kSocketMessageNs = 2'000;  ///< For a rank to send or receive one.
inline constexpr std::int64_t kBytesPerNs = 10;          ///< Each way, of a port and of a rank.

struct Cost {
  Algorithm algorithm = Algorithm::automatic;
  std::int64_t rounds = 0;  ///< Of one slice, in which any rank has a transfer.
  std::int64_t slices = 0;

  // The most of any rank. A message to several local ranks counts once.
  std::int64_t messages = 0;
  std::int64_t rank_bytes = 0;
  std::int64_t links = 0;

  std::int64_t host_bytes = 0;  ///< The most that any host sends to others.
  std::int64_t nanoseconds = 0;
};

/// For equal shares, root 0, hosts that are equally full, and shared memory within each.
///
/// A round takes its latency, and the time of its busiest rank or port. The first slice takes all
/// rounds. Each further one adds the time of the busiest rank or port in a slice or, if that is
/// more, the time for which a slice occupies some rank's lane, divided by the lanes.
Cost cost_of(const CallTraits& traits, const Topology& topology);

}  // namespace gloo_rocm
