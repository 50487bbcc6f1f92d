// The encoding of control messages: little-endian integers and length-prefixed strings.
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
concept WireScalar = std::is_integral_v<T> || std::is_enum_v<T>;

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
    // Any byte may arrive, but a bool must be 0 or 1.
    std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T> value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return static_cast<T>(value);
  }

  std::string get_string() { return std::string(take(get<std::uint32_t>())); }

  /// The whole message, whatever has been read of it.
  const std::string& bytes() const { return bytes_; }

 private:
  std::string_view take(std::size_t size) {
    if (size > bytes_.size() - position_) throw ConnectionError("a message was cut short");
    return std::string_view(bytes_).substr(std::exchange(position_, position_ + size), size);
  }

  std::string bytes_;
  std::size_t position_ = 0;
};

}  // namespace gloo_rocm
