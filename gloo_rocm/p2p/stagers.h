// Chooses the ChunkStager for a message: its own memory on the host, a pinned buffer for a GPU's
// memory, or the ring of an enqueued message's kernel.
#pragma once

#include <memory>

#include "gloo_rocm/core/operation.h"

namespace gloo_rocm {

/// The caller's GPU work on the memory must have ended.
std::unique_ptr<ChunkStager> make_stager(const P2pCall& call);

std::unique_ptr<ChunkStager> make_stager(Extent host_memory);

}  // namespace gloo_rocm
