// The protocol behind the sends and receives of Gloo's buffers.
//
// The sender of a message first sends a header (RTS, request to send), which also carries the
// payload if that is small. The receiver replies once it has memory for the message (CTS, clear to
// send). A larger payload then follows as a message of the communicator, straight from buffer to
// buffer.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "gloo_rocm/communicator.h"

namespace gloo::compat {

/// All headers have one size, since a receive must know the size of its message.
struct MessageHeader {
  enum class Kind : std::uint64_t {
    rts,     ///< Announces the message of an unbound buffer.
    write,   ///< The RTS of a bound buffer. It gets no CTS if it carries the payload.
    cts,     ///< Replies to the header that has the same number.
    marker,  ///< From a rank to itself, to complete a wildcard receive.
  };

  bool carries_payload() const { return bytes <= payload.size(); }

  Kind kind = Kind::marker;

  /// The sender's wall clock, made unique. It orders the messages of different senders.
  std::int64_t number = 0;

  std::uint64_t slot = 0;
  std::uint64_t bytes = 0;
  std::uint64_t offset = 0;  ///< Of a write, in the receiver's buffer.
  std::array<std::byte, 216> payload{};
};

struct ReceivedHeader {
  int peer;
  std::shared_ptr<const MessageHeader> header;
};

inline constexpr std::uint64_t kHeaderTag = 0;
inline constexpr std::uint64_t kPayloadTag = 1;

/// The receives that wait for headers.
///
/// A receive is posted only while a header is expected. A leftover receive would fail the
/// communicator when its peer leaves, which a peer may do. A receive from a single peer is
/// preferred to a wildcard, because it does fail when that peer is lost.
class HeaderReceives {
 public:
  struct Receive {
    gloo_rocm::Work work;
    std::shared_ptr<MessageHeader> header;
  };

  /// Posts a receive for `peer` and returns it, unless one is pending for `peer` or for kAnyRank.
  /// The caller must keep the header until the work is done.
  std::optional<Receive> post_for(gloo_rocm::Communicator& comm, int peer);

  bool has_wildcard() const { return header_receives_.contains(gloo_rocm::kAnyRank); }

  /// Adds the headers that have arrived, each peer's in order. Then throws if a receive has failed.
  void collect(std::vector<ReceivedHeader>& arrived);

  void clear() { header_receives_.clear(); }

 private:
  std::map<int, Receive> header_receives_;
};

}  // namespace gloo::compat
