// Tag matching: pairs posted receives with incoming messages, first in, first out for each tag and
// peer, and without a search through other tags.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/p2p/incoming_message.h"
#include "gloo_rocm/p2p/queue_table.h"

namespace gloo_rocm {

class Matcher {
 public:
  /// Returns the earliest unexpected message that matches, or queues `receive` and returns null. A
  /// receive may be posted again if is_latest_match(), and then keeps its place.
  IncomingMessage* post(P2pCall& receive);

  /// Returns the earliest posted receive that matches, or queues `message` and returns null.
  P2pCall* arrive(IncomingMessage& message);

  /// The number of unmatched receives: in all, and from one peer or from kAnyRank.
  std::size_t receives() const { return receives_.size(); }
  std::size_t receives_from(int peer) const {
    const auto found = receives_.sizes_by_peer().find(peer);
    return found == receives_.sizes_by_peer().end() ? 0 : found->second;
  }

  /// Searches all queues.
  std::vector<P2pCall*> list_receives_from(int peer) const {
    return receives_from(peer) == 0 ? std::vector<P2pCall*>() : receives_.list_entries_of(peer);
  }

  /// Removes an unmatched receive.
  void withdraw(P2pCall& receive) {
    if (P2pCall* first = receives_.remove(receive)) first->last_match = receive.last_match;
  }

  /// When a receive ahead of `receive` in its queue was last matched.
  Clock::time_point last_match_before(const P2pCall& receive) const {
    return receives_.first_of(QueueKey::of(receive))->last_match;
  }

  /// Whether the queue has an unexpected message with a number up to `last`.
  bool has_messages(const QueueKey& key, std::uint64_t last) const {
    const IncomingMessage* first = messages_.first_of(key);
    return first != nullptr && first->number <= last;
  }

  /// False if a receive that was posted later may have taken a message that `receive` would match.
  bool is_latest_match(const P2pCall& receive) const {
    return latest_matches_[slot_of(receive.tag, receive.peer)] <= receive.number;
  }

  /// Removes and returns the last message of the queue if that is void, and else returns null. A
  /// void message that has others behind it stays, or their receives would each get the wrong
  /// message.
  IncomingMessage* take_void_message(const QueueKey& key);

 private:
  static constexpr std::size_t kSlots = 256;

  static std::size_t slot_of(std::uint64_t tag, int peer) {
    return QueueKey{tag, peer}.hash() % kSlots;
  }

  void note_match(const P2pCall& receive, int sender);
  IncomingMessage* earliest_for_wildcard(const P2pCall& receive) const;
  P2pCall* first_wildcard_for(const IncomingMessage& message) const;

  QueueTable<P2pCall> receives_;
  QueueTable<IncomingMessage> messages_;
  std::uint64_t last_number_ = 0;
  std::uint64_t latest_arrival_ = 0;

  // The highest number of a matched receive, by a hash of its tag and its sender or kAnyRank.
  std::array<std::uint64_t, kSlots> latest_matches_{};
};

}  // namespace gloo_rocm
