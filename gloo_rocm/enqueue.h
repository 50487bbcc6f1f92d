// The path of an enqueued call, from its checked arguments to its kernels.
#pragma once

#include <optional>

#include "gloo_rocm/communicator_impl.h"
#include "gloo_rocm/core/operation.h"

namespace gloo_rocm {

/// Returns the GPU of the communicator's enqueued calls. The first call chooses it: `gpu`, or for a
/// call without elements the thread's current GPU.
int bind_queue(detail::CommunicatorImpl& impl, std::optional<int> gpu);

/// An error here is no refusal: it is the communicator's error, or becomes that.
void enqueue(detail::CommunicatorImpl& impl, const CollectiveCall& call, void* stream);
void enqueue(detail::CommunicatorImpl& impl, const P2pCall& message, void* stream);

/// Does the set-up that the first enqueued collective would do, with errors as in enqueue().
void prepare_queue(detail::CommunicatorImpl& impl, std::chrono::milliseconds timeout);

/// See StreamQueue::try_to_add_to_batch().
LaneEntry& add_to_batch(detail::CommunicatorImpl& impl, const P2pCall& message, void* stream,
                        unsigned lane);

/// Throws the communicator's error.
bool are_calls_enqueued(detail::CommunicatorImpl& impl);

/// Waits for the enqueued calls up to this serial number, and throws the communicator's error.
void await_enqueued(detail::CommunicatorImpl& impl, std::uint64_t serial);

}  // namespace gloo_rocm
