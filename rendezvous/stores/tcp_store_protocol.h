// What the TCP store's clients and server say to each other, in the messages of support/wire.h.
//
// The client opens with a greeting and the server answers with its own. From then on the client
// sends one request at a time and gets one reply to each. The server may hang up at any time to
// make room for others, and the client then repeats its request on a new connection.
//
// Each greeting has a nonce, which is the challenge to the other end: every later message is sealed
// under both nonces and its own number. The client's greeting is sealed too. That proves nothing,
// as it could be a recording, but it keeps strangers from taking a turn or getting a tag to study.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "rendezvous/job_id.h"
#include "rendezvous/job_key.h"
#include "support/wire.h"

namespace gloo_rocm::tcp_store {

inline constexpr std::uint64_t kMagic = 0x65726f74'735f7267;  // "gr_store"
inline constexpr std::uint32_t kVersion = 3;

inline constexpr std::size_t kMaxGreeting = 128 + JobId::kLongestName;
inline constexpr std::size_t kMaxEntry = std::size_t{16} << 20;  // A key and its value together.
inline constexpr std::size_t kMaxMessage = kMaxEntry + 64;

struct Hello {
  std::uint32_t version = kVersion;
  std::string nonce{};  ///< Empty from a server that refuses.
  JobId job{};
  KeySource key_source = KeySource::none;  ///< For the client's message, if the server refuses.

  std::string encode() const {
    WireWriter writer;
    job.write(writer.put(kMagic).put(version).put(nonce));
    return writer.put(key_source).bytes();
  }

  static Hello decode(WireReader message) {
    if (message.get<std::uint64_t>() != kMagic)
      throw ConnectionError("it is not a gloo_rocm store");
    const auto version = message.get<std::uint32_t>();
    if (version != kVersion) return {version};
    return {version, message.get_string(), JobId::read(message), message.get<KeySource>()};
  }
};

/// A client closes its greeting with this.
inline Seal seal_of_hellos(const Seal& secret) {
  return secret.derive("store greeting");
}

/// The messages of one connection in both directions, from the server's greeting on.
class Dialogue {
 public:
  Dialogue() = default;
  Dialogue(const Seal& secret, const Hello& client, const Hello& server)
      : seal_(secret.derive("store").derive(
            WireWriter().put(client.nonce).put(server.nonce).bytes())) {}

  std::string close(std::string_view message) { return next_seal().close(message); }

  /// Throws ConnectionError unless it is the other end's next message.
  WireReader open(const WireReader& message) { return next_seal().open(message); }

  /// The same check, for a message that has been read already.
  bool accepts(const WireReader& message) { return next_seal().has_closed(message.bytes()); }

 private:
  Seal next_seal() { return seal_.derive(std::to_string(messages_++)); }

  Seal seal_;
  std::uint64_t messages_ = 0;
};

enum class Verb : std::uint8_t { set, get, wait, remove };

struct Request {
  Verb verb;
  std::string key;
  std::string value{};

  /// How long the server may hold back its reply to a wait.
  std::chrono::milliseconds patience{};

  std::string encode() const {
    return WireWriter().put(verb).put(key).put(value).put<std::int64_t>(patience.count()).bytes();
  }

  static Request decode(WireReader message) {
    return {message.get<Verb>(), message.get_string(), message.get_string(),
            std::chrono::milliseconds(message.get<std::int64_t>())};
  }
};

struct Reply {
  bool found = false;
  std::string value{};

  std::string encode() const { return WireWriter().put<std::uint8_t>(found).put(value).bytes(); }

  static Reply decode(WireReader message) {
    return {message.get<std::uint8_t>() != 0, message.get_string()};
  }
};

}  // namespace gloo_rocm::tcp_store
