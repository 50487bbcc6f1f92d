// TLS 1.3 with mutual authentication between two ranks. No OpenSSL type appears here.
#pragma once

#include <poll.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gloo_rocm/error.h"
#include "support/parse.h"

namespace gloo_rocm {

/// How the ranks of a job prove to each other that they belong to it: with certificates if
/// `certificate` is set, and otherwise with the secret.
struct Credentials {
  std::string secret;
  NamedFile certificate;               ///< This rank's certificate, then any intermediate CAs.
  NamedFile key;                       ///< The certificate's private key.
  std::vector<NamedFile> authorities;  ///< Files or directories of the CAs to trust.

  bool has_certificate() const { return !certificate.path.empty(); }
  bool is_empty() const { return secret.empty() && !has_certificate(); }
};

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

  /// Call it after each event(), until it returns true: both ends have then accepted each other. It
  /// reads no byte beyond the handshake, so the socket is then free for plain bytes or for
  /// open_tls_stream(). Throws AuthenticationError or ConnectionError.
  virtual bool advance() = 0;
  virtual pollfd event() const = 0;
};

/// A rank's credentials, ready for use. Each handshake takes the certificate files as they are
/// then.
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

}  // namespace gloo_rocm
