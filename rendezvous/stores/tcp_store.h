// The built-in store, which one rank serves over TCP.
#pragma once

#include <chrono>
#include <memory>

#include "gloo_rocm/store.h"
#include "rendezvous/stores/store_url.h"

namespace gloo_rocm {

/// The rank that `serves` does so until it destroys the store.
std::unique_ptr<Store> open_tcp_store(const TcpStoreUrl& url, bool serves,
                                      std::chrono::milliseconds timeout,
                                      const Admission& admission);

}  // namespace gloo_rocm
