// The handshake that opens every control connection. A Connector plays the client's part, and a
// Listener the server's.
//
//   1. The client sends a Hello, signed with the token's key. That keeps out clients without the
//      key, but proves little, since the message could be a recording.
//   2. The server sends a HelloReply. To accept, it signs the reply with the session key, which
//      depends on the nonces of both ends.
//   3. The client confirms with its first message under the session key. A client that has tried
//      several routes confirms only one of them.
//
// A notice is only the first step. So the kernel takes it even for a process that is stopped, and
// a notice that is replayed must do no harm.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "control/hmac.h"
#include "support/host.h"
#include "support/wire.h"

namespace gloo_rocm {

/// Changes whenever anything that ranks send to each other does.
inline constexpr std::uint32_t kProtocolVersion = 10;

/// The most bytes in a Hello or a HelloReply.
inline constexpr std::size_t kLongestHello = 64 << 10;

/// What a client must hold for a listener to accept it.
struct Token {
  Token() = default;
  explicit Token(std::string name, const HmacKey& job_key = HmacKey())
      : id(std::move(name)), key(job_key.derive("job " + id)) {}

  /// Tells one start of a job from every other. It lies in the store and travels in the clear.
  std::string id;

  /// Good for this id only, even if other jobs have the same key.
  HmacKey key;

  /// Whether both ends of a loopback connection must also belong to one user.
  bool needs_same_user = false;

  /// Whether the other end of `socket` has that user. Throws ConnectionError if it has left.
  bool admits_user(int socket) const;
};

enum class Purpose : std::uint8_t {
  join,     ///< Makes the client a child of the server in the bootstrap's tree.
  link,     ///< Becomes a link between two ranks.
  monitor,  ///< Stays open and idle, so that each end notices the loss of the other.
  notice,   ///< Tells the server something.
  query,    ///< The confirmation is a request, which gets one reply.
};

struct Hello {
  Purpose purpose = Purpose::join;
  std::int32_t from = 0;  ///< The client's rank in `group`.
  std::int32_t to = 0;    ///< The server's rank in the job.
  std::string group{};    ///< The path of a group. The whole job's path is empty.
  std::string body{};
  std::string nonce = random_hex(16);
  std::uint32_t version = kProtocolVersion;

  std::string sign(const Token& token) const;

  /// Returns the Hello and the id of its token. It does not check the signature, and reads nothing
  /// but the version of a Hello that has another. Throws ConnectionError.
  static std::pair<Hello, std::string> decode(WireReader message);
};

struct HelloReply {
  /// Only `accept` is signed, so the other two may come from anyone.
  enum class Code : std::uint8_t { accept, reject, retry };

  Code code = Code::reject;
  std::string info{};  ///< What the server tells about itself, for the client's error message.
  std::string nonce{};
  std::uint32_t version = kProtocolVersion;

  std::string encode() const;

  /// A reply of another version counts as `reject`. Throws ConnectionError.
  static HelloReply decode(WireReader message);
};

HmacKey session_key(const Token& token, const Hello& hello, const HelloReply& reply);

}  // namespace gloo_rocm
