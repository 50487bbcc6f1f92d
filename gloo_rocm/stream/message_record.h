// What the engine knows of an enqueued message.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/core/queue_device.h"

namespace gloo_rocm {

struct MessageRecord {
  std::uint64_t serial;
  StreamState stream;
  unsigned lane;  ///< In its batch. A message by itself has 0.
  bool is_send;
  int peer;
  std::uint64_t tag;
  bool is_stream_ordered;
  Extent extent;
  DataType type;
  std::chrono::milliseconds timeout;
  std::uint32_t channels;
  std::optional<unsigned> neighbour;  ///< The peer's number, if the kernels match the message.
  std::shared_ptr<Mailbox> mailbox;
  const StagingRing* rings;  ///< Of PinnedRings::kBytes, and the same for all messages.
  std::optional<RealClock::time_point> began{};  ///< Set only if calls are traced or logged.
  std::uint32_t runs = 0;                        ///< Those that the host has matched.
  std::uint64_t last_ended = 0;                  ///< As in the mailbox, when it was last read.

  P2pCall as_call() const {
    P2pCall call;
    call.timeout = timeout;
    call.is_send = is_send;
    call.peer = peer;
    call.tag = tag;
    call.is_stream_ordered = is_stream_ordered;
    call.is_enqueued = true;
    call.extent = extent;
    call.type = type;
    return call;
  }
};

}  // namespace gloo_rocm
