// Enqueued sends and receives that make progress together, in whatever order they are listed:
//
//     enqueue_batch(std::array{BatchedMessage::recv(comm, incoming.on_device(stream), previous),
//                              BatchedMessage::send(comm, outgoing.on_device(stream), next)});
#pragma once

#include <span>

#include "gloo_rocm/communicator.h"
#include "gloo_rocm/export.h"

namespace gloo_rocm {

/// A message without a tag. It matches as that of enqueue().send() or enqueue().recv() does.
struct BatchedMessage {
  static BatchedMessage send(Communicator& comm, const ConstBuffer& data, int peer) noexcept {
    return {&comm, data, peer, true};
  }
  static BatchedMessage recv(Communicator& comm, const Buffer& data, int peer) noexcept {
    return {&comm, data, peer, false};
  }

  Communicator* comm;
  ConstBuffer data;
  int peer;
  bool is_send;
};

/// Queues all `messages` as one kernel. They name one stream, and their communicators use one GPU.
/// Messages in one direction with one peer keep their order. If any message is refused, none is
/// queued. For speed, all ranks should list their communicators in the same order.
GLOO_ROCM_API void enqueue_batch(std::span<const BatchedMessage> messages,
                                 const CallOptions& options = {});

}  // namespace gloo_rocm
