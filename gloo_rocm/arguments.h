// Checking a call's arguments before anything is sent. Each check throws InvalidArgument.
#pragma once

#include "gloo_rocm/buffer.h"
#include "gloo_rocm/engine/call.h"
#include "gloo_rocm/options.h"

namespace gloo_rocm {

/// Each checks the arguments of its collective, and returns the call's signature.
Signature check_allreduce(const ConstBuffer& input, const Buffer& output, ReduceOp op,
                          const CallOptions& options);
Signature check_broadcast(const ConstBuffer& input, const Buffer& output, int root, Group group,
                          const CallOptions& options);

}  // namespace gloo_rocm
