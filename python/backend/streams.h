// The GPU streams that the backend uses. All come from PyTorch's pools, whose streams last as long
// as the process, as the caching allocator requires.
#pragma once

#include <c10/core/Stream.h>
#include <c10/util/FunctionRef.h>

namespace gloo_rocm::pytorch {

c10::Stream current_stream(c10::Device gpu);

/// The runtime's handle of the stream.
void* handle_of(c10::Stream stream);

/// A stream for queued collectives or sends.
c10::Stream communication_stream(c10::Device gpu);

/// A stream for queued receives, which may hold it for as long as their peer likes. It is never a
/// stream of the other kinds here. On AMD its priority also keeps it off the hardware queues of
/// the program's kernels and of the sends, for which the peer may be waiting.
c10::Stream receive_stream(c10::Device gpu);

/// A stream for work that must not wait behind what the caller has queued since the call began.
c10::Stream side_stream(c10::Device gpu);

/// Runs PyTorch operations unseen by autograd, on a side stream, and waits for them.
void run_on_side_stream(c10::Device device, c10::function_ref<void()> operations);

/// Whether work on the stream goes into a graph.
bool is_capturing(c10::Stream stream);

/// Refuses the call if the GPU's current stream is being captured. `what` names the call.
void refuse_capture(c10::Device gpu, const char* what);

}  // namespace gloo_rocm::pytorch
