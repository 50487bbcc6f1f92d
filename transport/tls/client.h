// TLS to a server that is no rank, such as Redis. The server's certificate must be valid for its
// host name or address. No OpenSSL type appears here.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "support/deadline.h"
#include "transport/tls/tls.h"

namespace gloo_rocm {

/// Has one connection at a time, and does not own its socket. Every call throws AuthenticationError
/// if one end refuses the other, and ConnectionError for what a new connection may cure.
class TlsClient {
 public:
  /// Without `authorities` in the `credentials`, it trusts the system's CAs. The certificate is
  /// optional. Throws InvalidArgument, naming the setting, for a file that cannot be used.
  static std::unique_ptr<TlsClient> create(const std::string& host, const Credentials& credentials);

  TlsClient() = default;
  TlsClient(const TlsClient&) = delete;
  TlsClient& operator=(const TlsClient&) = delete;
  virtual ~TlsClient() = default;

  /// Runs the handshake on `socket`, which the other calls then use.
  virtual void connect(int socket, Deadline deadline) = 0;

  virtual void send(std::string_view bytes, Deadline deadline) = 0;

  /// At least one byte.
  virtual std::string receive(Deadline deadline) = 0;
};

}  // namespace gloo_rocm
