// TLS 1.3 with mutual authentication between two ranks. No OpenSSL type appears here.
#pragma once

#include <poll.h>

#include <cstdint>
#include <memory>
#include <string>

#include "gloo_rocm/error.h"
#include "transport/socket_stream.h"
#include "transport/tls/credentials.h"

namespace gloo_rocm {

class LinkProvider;

/// One end rejects the other's secret or certificate. The message names both ends and the reason.
class AuthenticationError : public Error {
 public:
  using Error::Error;
};

/// One end's view of a handshake.
struct TlsRole {
  bool is_client = false;

  /// What the connection is for. Both ends must give the same purpose, so that an attacker cannot
  /// divert the connection to another use.
  std::string purpose;

  /// For messages.
  std::string own_name;
  std::string peer_name;
};

/// A TLS handshake in progress. It does not own its socket.
class TlsHandshake {
 public:
  TlsHandshake() = default;
  TlsHandshake(const TlsHandshake&) = delete;
  TlsHandshake& operator=(const TlsHandshake&) = delete;
  virtual ~TlsHandshake() = default;

  /// Call it after each event(), until it returns true: both ends have then accepted
  /// each other, and the socket is free for plain bytes. Throws AuthenticationError or
  /// ConnectionError.
  virtual bool advance() = 0;
  virtual pollfd event() const = 0;

  /// After the handshake, makes an encrypted stream of the socket instead of using it for plain
  /// bytes.
  virtual std::unique_ptr<SocketStream> encrypt(int peer, Descriptor socket) = 0;
};

/// A rank's credentials, ready for use.
class Tls {
 public:
  /// AES-GCM is safe for about 2^24.5 records under one key (RFC 8446, section 5.5).
  static constexpr std::uint64_t kRecordsPerKey = 1 << 23;

  /// Throws InvalidArgument, naming the setting, for a file that cannot be used.
  static std::unique_ptr<Tls> load(const Credentials& credentials,
                                   std::uint64_t records_per_key = kRecordsPerKey);

  Tls() = default;
  Tls(const Tls&) = delete;
  Tls& operator=(const Tls&) = delete;
  virtual ~Tls() = default;

  virtual std::unique_ptr<TlsHandshake> authenticate(int socket, TlsRole role) const = 0;
};

/// The transport that encrypts each link with the keys of its request's handshake.
std::unique_ptr<LinkProvider> make_tls_provider(int group_size);

}  // namespace gloo_rocm
