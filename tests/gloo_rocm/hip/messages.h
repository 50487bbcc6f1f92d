// The payloads of the tests' enqueued messages.
#pragma once

#include "gloo_rocm/core/queue_memory.h"
#include "tests/gloo_rocm/hip/gpu_rank.h"

namespace gloo_rocm {

/// More than fits the ring between two neighbours, so such a send waits for its receive.
inline constexpr std::size_t kLongerThanARing = kMessageRingsBytes + 1'000'003;

/// Has a period that is prime, so no slice can stand in for another.
inline reference::Bytes payload(std::size_t bytes, int seed) {
  const reference::Bytes period = reference::random_elements(DataType::uint8, 2053, seed);
  reference::Bytes whole(bytes);
  Piece{.period = &period, .count = bytes}.copy_to(whole.data());
  return whole;
}

inline testing::AssertionResult is_payload(const reference::Bytes& actual, int seed) {
  return reference::same_elements(DataType::uint8, actual, payload(actual.size(), seed));
}

inline void send_payload(GpuRank& gpu, std::size_t bytes, int seed, int peer,
                         std::uint64_t tag = 0) {
  gpu.comm().enqueue().send(gpu.upload(payload(bytes, seed)).all(), peer, tag);
}

/// Waits for the message.
inline testing::AssertionResult receives_payload(GpuRank& gpu, std::size_t bytes, int seed,
                                                 int peer, std::uint64_t tag = 0) {
  GpuArray received = gpu.filled(bytes, 0);
  gpu.comm().enqueue().recv(received.all(), peer, tag);
  return is_payload(received.read(), seed);
}

}  // namespace gloo_rocm
