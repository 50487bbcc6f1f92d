// What ranks tell each other about the messages of Gloo's buffers.
//
// A sender announces each message in a notice, which also carries it if it is small. When the
// receiver has memory for it, it answers. A larger message then follows as one of the
// communicator's own, straight from one buffer to the other.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace gloo::compat {

/// All have one size, since a receive must know the size of what it takes.
struct Notice {
  enum class Kind : std::uint64_t {
    offer,   ///< Of an unbound buffer.
    write,   ///< Of a bound buffer. A small one gets no answer.
    answer,  ///< To the one with this number.
    marker,  ///< From a rank to itself.
  };

  bool carries_payload() const { return bytes <= payload.size(); }

  Kind kind = Kind::marker;

  /// The sender's wall clock, made unique. It orders the offers of different ranks.
  std::int64_t number = 0;

  std::uint64_t slot = 0;
  std::uint64_t bytes = 0;
  std::uint64_t offset = 0;  ///< Of a write, in the receiver's buffer.
  std::array<std::byte, 216> payload{};
};

/// A notice that has come.
struct Announcement {
  int peer;
  std::shared_ptr<const Notice> notice;
};

inline constexpr std::uint64_t kNoticeTag = 0;
inline constexpr std::uint64_t kPayloadTag = 1;

}  // namespace gloo::compat
