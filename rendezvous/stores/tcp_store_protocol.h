// What the TCP store's clients and server say to each other, in the messages of support/wire.h.
//
// The client opens with a greeting and the server answers with its own. From then on the client
// sends one request at a time and gets one reply to each. The server may hang up at any time to
// make room for others, and the client then repeats its request on a new connection.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

#include "support/wire.h"

namespace gloo_rocm::tcp_store {

inline constexpr std::uint64_t kMagic = 0x65726f74'735f7267;  // "gr_store"
inline constexpr std::uint32_t kVersion = 1;

inline constexpr std::size_t kMaxGreeting = 64;
inline constexpr std::size_t kMaxEntry = std::size_t{16} << 20;  // A key and its value together.
inline constexpr std::size_t kMaxMessage = kMaxEntry + 64;

inline std::string greeting() {
  return WireWriter().put(kMagic).put(kVersion).bytes();
}

/// The version that the other end speaks.
inline std::uint32_t read_greeting(WireReader message) {
  if (message.get<std::uint64_t>() != kMagic) throw ConnectionError("it is not a gloo_rocm store");
  return message.get<std::uint32_t>();
}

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
