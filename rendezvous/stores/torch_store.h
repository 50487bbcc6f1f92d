// A client of PyTorch's TCPStore. Under torchrun the agent serves one on MASTER_PORT, which leaves
// the ranks no port that they all know for a store of their own.
#pragma once

#include <chrono>
#include <memory>

#include "gloo_rocm/store.h"
#include "rendezvous/stores/store_url.h"

namespace gloo_rocm {

std::unique_ptr<Store> open_torch_store(const TorchStoreUrl& url,
                                        std::chrono::milliseconds timeout);

}  // namespace gloo_rocm
