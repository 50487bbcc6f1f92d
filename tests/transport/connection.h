// The two ends of a connection, and what each needs for a TLS handshake.
#pragma once

#include <array>
#include <string>

#include "support/socket.h"
#include "support/text.h"
#include "transport/factory.h"
#include "transport/socket_links.h"

namespace gloo_rocm {

inline Deadline in_a_minute() {
  return Deadline::after(std::chrono::minutes(1));
}

inline Descriptor listen_on_loopback() {
  return listen_on(Endpoint::parse("127.0.0.1", 0).value());
}

inline Descriptor accept_next(const Descriptor& listener) {
  wait_until_ready(listener.get(), POLLIN, in_a_minute());
  return accept_waiting(listener.get());
}

/// Over TCP.
inline std::array<Descriptor, 2> socket_pair() {
  const Descriptor listener = listen_on_loopback();
  return {connect_to(Endpoint::of_socket(listener.get()), in_a_minute()), accept_next(listener)};
}

/// Does the event loop's part.
inline std::unique_ptr<PendingLink> set_up(LinkFactory& factory, LinkRequest request) {
  std::unique_ptr<PendingLink> link = factory.start(std::move(request));
  for (const Deadline end = in_a_minute(); !link->advance();) {
    if (end.has_passed()) throw Error("the link has not been set up");
    std::vector<pollfd> events;
    const Deadline due = link->watch(events);
    wait_for(events, std::min(due, end));
  }
  return link;
}

inline Credentials with_secret(const std::string& secret) {
  Credentials credentials;
  credentials.secret = secret;
  return credentials;
}

/// Rank 1 is the client.
inline TlsRole as_rank(int rank, const std::string& purpose = "a test") {
  return {rank == 1, purpose, concat("rank ", rank), concat("rank ", 1 - rank)};
}

inline std::unique_ptr<TlsHandshake> authenticate(const Tls& tls, int socket,
                                                  const TlsRole& handshake,
                                                  Deadline deadline = in_a_minute()) {
  std::unique_ptr<TlsHandshake> authentication = tls.authenticate(socket, handshake);
  while (!authentication->advance())
    wait_until_ready(socket, authentication->event().events, deadline);
  return authentication;
}

inline std::unique_ptr<SocketStream> encrypt(const Tls& tls, int rank, Descriptor socket) {
  LinkRequest request{std::move(socket), 1 - rank};
  request.handshake = authenticate(tls, request.socket.get(), as_rank(rank));
  return open_tls_stream(request);
}

}  // namespace gloo_rocm
