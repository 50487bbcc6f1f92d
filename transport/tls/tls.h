// TLS 1.3 between two ranks, each of which proves itself to the other. No OpenSSL type appears
// here.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "gloo_rocm/error.h"
#include "support/deadline.h"
#include "transport/stream.h"
#include "transport/tls/credentials.h"

namespace gloo_rocm {

/// One end does not accept the other's proof. The message names both and the reason.
class Distrust : public Error {
 public:
  using Error::Error;
};

/// One end's view of a handshake.
struct Handshake {
  bool is_client = false;

  /// What the connection is for. The ends must agree, so it cannot be diverted to another use.
  std::string purpose;

  /// For messages.
  std::string own_name;
  std::string peer_name;

  Deadline deadline;
};

/// A rank's credentials, ready for use. A handshake throws Distrust or ConnectionError.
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

  /// Shakes hands, and keeps the connection encrypted.
  virtual std::unique_ptr<Stream> encrypt(int peer, Descriptor socket,
                                          const Handshake& handshake) const = 0;

  /// Shakes hands, and leaves the connection free for plain bytes.
  virtual void authenticate(int socket, const Handshake& handshake) const = 0;
};

}  // namespace gloo_rocm
