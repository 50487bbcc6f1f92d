// The built-in store, which rank 0 serves over TCP. Each request is one query of the control plane,
// so the server keeps no connection open, and its descriptors do not grow with the job.
#pragma once

#include <map>
#include <memory>

#include "control/connector.h"
#include "control/listener.h"
#include "rendezvous/stores/remote_store.h"

namespace gloo_rocm {

/// The rank that `serves` does so until it destroys the store.
std::unique_ptr<Store> open_tcp_store(const TcpStoreUrl& url, bool serves,
                                      std::chrono::milliseconds timeout, const StoreAccess& access);

/// What a Connector needs in order to send `request` to the store, but for routes and deadlines.
Connector::Target tcp_store_query(const StoreAccess& access, const StoreRequest& request);

/// The server's side, for a Listener with config().
class TcpStoreService final : public Listener::Service {
 public:
  explicit TcpStoreService(StoreAccess access) : access_(std::move(access)) {}

  Listener::Config config() const;

  Listener::Admission screen(const Hello& hello, const std::exception_ptr& shortage) override;
  bool on_rejected(const Hello& hello) override;
  bool has_room(std::size_t pending) const override;
  std::string on_query(const Hello& hello, WireReader request) override;

 private:
  StoreAccess access_;
  std::map<std::string, std::string> values_;
};

}  // namespace gloo_rocm
