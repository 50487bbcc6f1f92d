// The built-in store, which one rank serves over TCP. The others may start before that rank: they
// connect when first used, keep trying until it is there, and connect again if it goes away.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "gloo_rocm/store.h"
#include "rendezvous/stores/store_url.h"
#include "rendezvous/stores/tcp_store_protocol.h"
#include "rendezvous/stores/tcp_store_server.h"
#include "support/deadline.h"
#include "support/endpoint.h"

namespace gloo_rocm {

/// Where `url` points if its host is "localhost" or a loopback address. No other name counts, even
/// if it resolves to loopback here (as Debian's host names do): other hosts resolve it differently.
std::optional<Endpoint> loopback_endpoint(const TcpStoreUrl& url);

class TcpStore final : public Store {
 public:
  /// `timeout` bounds each set, get and remove, which throw TimeoutError when it runs out.
  TcpStore(TcpStoreUrl url, bool serves, std::chrono::milliseconds timeout);

  void set(const std::string& key, const std::string& value) override;
  std::string get(const std::string& key) override;
  void remove(const std::string& key) override;

  /// Throws TimeoutError, with the reason, if no server has ever answered and the constructor's
  /// timeout has passed.
  bool wait(const std::string& key, std::chrono::milliseconds timeout) override;

 private:
  /// Repeats `request` until it is answered. At the deadline, try_ask() returns nothing and ask()
  /// throws.
  std::optional<tcp_store::Reply> try_ask(tcp_store::Request request, Deadline deadline);
  tcp_store::Reply ask(tcp_store::Request request, Deadline deadline);

  Descriptor connect(Deadline deadline) const;

  TcpStoreUrl url_;
  std::chrono::milliseconds timeout_;
  std::optional<Deadline> first_contact_;   // When a server must have answered; none once one has.
  std::optional<Endpoint> local_endpoint_;  // Spares the resolver when the server is on this host.
  std::optional<TcpStoreServer> server_;
  Descriptor socket_;
  std::string last_failure_;
};

}  // namespace gloo_rocm
