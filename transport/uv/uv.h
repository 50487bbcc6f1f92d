// The libuv transport: streams that libuv reads and writes. On the wire they are plain TCP.
//
// libuv's loop has no thread of its own. Each read of a stream runs one iteration of the loop.
#pragma once

#include "transport/provider.h"

namespace gloo_rocm {

std::unique_ptr<LinkProvider> make_uv_provider(int group_size);

}  // namespace gloo_rocm
