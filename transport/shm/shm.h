// The transport through shared memory. Two ranks set up a link by swapping the descriptors of their
// segments over a Unix socket.
#pragma once

#include "transport/provider.h"

namespace gloo_rocm {

std::unique_ptr<LinkProvider> make_shm_provider(int rank, int group_size);

/// Throws Error unless this process can make a segment for a group of this size.
void require_shared_memory(int group_size);

}  // namespace gloo_rocm
