// The serving end of the TCP store: one thread that sleeps until a client needs it. It never waits
// for any one client, so none can hold up the others. It keeps a few connections only: when more
// clients call, they take turns.
#pragma once

#include <thread>

#include "rendezvous/stores/store_url.h"
#include "support/descriptor.h"

namespace gloo_rocm {

/// Serves whoever connects to `listener` and has `admission`, until it is destroyed.
class TcpStoreServer {
 public:
  TcpStoreServer(Descriptor listener, const Admission& admission);
  TcpStoreServer(const TcpStoreServer&) = delete;
  TcpStoreServer& operator=(const TcpStoreServer&) = delete;
  ~TcpStoreServer();

 private:
  Descriptor stop_;
  std::thread thread_;
};

}  // namespace gloo_rocm
