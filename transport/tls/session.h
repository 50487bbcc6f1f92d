// One TLS connection. It does not own its socket.
//
// OpenSSL reaches the socket only through this class. By itself it would make one system call for
// each 16 KiB record, and could raise SIGPIPE.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string>
#include <utility>

#include "transport/tls/openssl.h"
#include "transport/tls/tls.h"

namespace gloo_rocm {

class TlsSession {
 public:
  /// With a `shared_key` there are no certificates.
  TlsSession(SSL_CTX* context, std::string shared_key, int socket, TlsRole role);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession() = default;

  /// Continues the handshake without blocking. True once both ends have accepted each other. It
  /// reads no byte beyond the handshake.
  bool advance_handshake();

  /// What the handshake is waiting for.
  pollfd event() const { return {socket_, static_cast<short>(has_unsent() ? POLLOUT : POLLIN), 0}; }

  SSL* ssl() const { return ssl_.get(); }

  /// The outcome of a socket call.
  struct Outcome {
    ssize_t result = 1;
    int code = 0;
  };

  /// The outcome of the last read that OpenSSL asked for. Taking it resets it to a success.
  Outcome take_last_read() { return std::exchange(last_read_, {}); }

  /// Whether OpenSSL has produced bytes that flush() has yet to send.
  bool has_unsent() const { return !unsent_.empty(); }
  Outcome flush();

 private:
  static const BIO_METHOD* socket_method();
  void use_shared_key();
  void use_certificates();

  bool finish_step(int outcome);
  bool flush_handshake();
  std::string explain(const OpensslError& error) const;

  TlsRole role_;
  bool has_keys_ = false;
  bool is_accepted_ = false;
  int socket_;
  std::string shared_key_;
  std::string unsent_;
  std::size_t sent_ = 0;  // Of unsent_.
  Outcome last_read_;
  Owned<X509, X509_free> rejected_;  // The peer's certificate that failed verification.
  Owned<SSL, SSL_free> ssl_;
};

}  // namespace gloo_rocm
