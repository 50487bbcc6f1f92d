// A client of PyTorch's TCPStore. Under torchrun the agent serves that store on MASTER_PORT, which
// leaves the ranks no port that they all know for a store of their own.
#pragma once

#include <memory>

#include "rendezvous/stores/remote_store.h"

namespace gloo_rocm {

std::unique_ptr<Store> open_torch_store(const TorchStoreUrl& url,
                                        std::chrono::milliseconds timeout);

/// Sends one request and reads its reply, as ExternalStore::exchange(). Throws ConnectionError.
std::string call_torch_store(StoreSocket server, const StoreRequest& request);

}  // namespace gloo_rocm
