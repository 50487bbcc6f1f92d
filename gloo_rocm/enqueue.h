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

/// Waits for the enqueued calls up to this serial number, and throws the communicator's error.
void await_enqueued(detail::CommunicatorImpl& impl, std::uint64_t serial);

}  // namespace gloo_rocm
