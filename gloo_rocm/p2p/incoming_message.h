// A message from a peer, from its arrival to the end of its receive.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>

namespace gloo_rocm {

struct P2pCall;

/// A place in a queue. Each peer and tag have a queue of messages, and a queue of receives.
struct MessageKey {
  std::uint64_t tag = 0;
  bool is_stream_ordered = false;  ///< As in P2pCall.
  int peer = 0;
  std::uint64_t number = 0;  ///< A peer's messages are numbered in the order in which it sent them.

  auto operator<=>(const MessageKey&) const = default;

  bool has_queue_of(const MessageKey& other) const {
    return tag == other.tag && is_stream_ordered == other.is_stream_ordered && peer == other.peer;
  }
};

/// It is "unexpected" until a receive matches it.
struct IncomingMessage {
  enum class State : std::uint8_t {
    announced,  ///< Its RTS has arrived.
    answered,   ///< It has had its CTS, or is an eager message that is being read.
    complete,   ///< The whole payload has arrived.
    cancelled,  ///< The sender has given up.
    lost,       ///< The link has ended.
  };

  MessageKey key;
  std::size_t size = 0;
  State state = State::announced;
  bool is_eager = false;

  /// Holds the payload, unless the payload goes straight to the receiver's memory.
  std::unique_ptr<std::byte[]> buffer{};  // NOLINT(*-avoid-c-arrays)

  P2pCall* receiver = nullptr;
  std::uint64_t arrival = 0;  ///< Orders the unexpected messages of different peers.
  std::list<const IncomingMessage*>::iterator among_waiting{};  ///< For UnexpectedRoom.

  /// Once it is void: the number of the last message that had arrived from its sender by then.
  std::uint64_t last_before_void = 0;

  bool is_void() const { return state >= State::cancelled; }

  void make_buffer() {
    buffer = std::make_unique_for_overwrite<std::byte[]>(size);  // NOLINT(*-avoid-c-arrays)
  }
};

}  // namespace gloo_rocm
