// A message from a peer, from its arrival to the end of its receive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "support/intrusive_list.h"

namespace gloo_rocm {

struct P2pCall;

/// Its channel owns it. It is "unexpected" until a receive matches it. Until then it may be in a
/// list of UnexpectedRoom, and afterwards in the list of matched messages.
struct IncomingMessage : ListHook {
  enum class State : std::uint8_t {
    announced,  ///< Its RTS has arrived.
    answered,   ///< It has had its CTS, or is an eager message that is being read.
    complete,   ///< The whole payload has arrived.
    cancelled,  ///< The sender has given up.
    lost,       ///< The link has ended.
  };

  std::uint64_t number = 0;  ///< A peer's messages are numbered in the order in which it sent them.
  std::size_t size = 0;
  std::uint64_t tag = 0;
  int peer = 0;
  bool is_stream_ordered = false;  ///< As in P2pCall.
  bool is_synchronous = false;     ///< Likewise.
  bool is_eager = false;
  State state = State::announced;

  // For the Matcher, while the message is unexpected.
  IncomingMessage* next_queue = nullptr;
  IncomingMessage* earlier = nullptr;
  IncomingMessage* later = nullptr;

  /// Orders the messages of different peers. A synchronous message comes with the time of its send.
  std::uint64_t arrival = 0;

  /// Holds the payload, unless the payload goes straight to the receiver's memory.
  std::unique_ptr<std::byte[]> buffer;  // NOLINT(*-avoid-c-arrays)

  P2pCall* receiver = nullptr;

  /// Once it is void: the number of the last message that had arrived from its sender by then.
  std::uint64_t last_before_void = 0;

  bool is_void() const { return state >= State::cancelled; }

  void make_buffer() {
    buffer = std::make_unique_for_overwrite<std::byte[]>(size);  // NOLINT(*-avoid-c-arrays)
  }
};

// With its channel's node, a message fills an allocation of 128 bytes. docs/api.md states the cost.
static_assert(sizeof(IncomingMessage) <= 104);

}  // namespace gloo_rocm
