// The encoding of set-up messages: little-endian integers and length-prefixed strings.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "support/socket.h"

namespace gloo_rocm {

static_assert(std::endian::native == std::endian::little,
              "elements and headers travel as they lie in memory");

template <class T>
concept WireScalar = (std::is_integral_v<T> && !std::is_same_v<T, bool>) || std::is_enum_v<T>;

class WireWriter {
 public:
  template <WireScalar T>
  WireWriter& put(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }

  WireWriter& put(std::string_view text) {
    put(static_cast<std::uint32_t>(text.size()));
    bytes_.append(text);
    return *this;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// Throws ConnectionError rather than read past the end.
class WireReader {
 public:
  explicit WireReader(std::string bytes) : bytes_(std::move(bytes)) {}

  template <WireScalar T>
  T get() {
    T value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string get_string() { return std::string(take(get<std::uint32_t>())); }

  /// The whole message, whatever has been read of it.
  const std::string& bytes() const { return bytes_; }

 private:
  std::string_view take(std::size_t size);

  std::string bytes_;
  std::size_t position_ = 0;
};

/// Sends `message` behind its length.
void send_message(int socket, std::string_view message, Deadline deadline, int attachment = -1);

/// Collects one message of send_message() without waiting.
class MessageCollector {
 public:
  /// A message longer than `limit` is a ConnectionError.
  explicit MessageCollector(std::size_t limit) : limit_(limit) {}

  /// Reads what has arrived, and nothing past the message. True once the message is whole.
  bool collect(int socket, Descriptor* attachment = nullptr);

  /// Whether any of the message has been read.
  bool has_begun() const { return !length_.empty(); }

  /// Hands over the whole message and starts on the next.
  WireReader take();

 private:
  std::size_t limit_;
  std::string length_;
  std::string message_;
};

/// Waits for one message of at most `limit` bytes.
WireReader receive_message(int socket, std::size_t limit, Deadline deadline,
                           Descriptor* attachment = nullptr);

}  // namespace gloo_rocm
