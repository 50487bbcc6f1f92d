// Tag matching: pairs posted receives with incoming messages, first in, first out for each tag and
// peer, and without a linear search.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/p2p/tag_table.h"

namespace gloo_rocm {

class Matcher {
 public:
  using Message = std::shared_ptr<IncomingMessage>;

  /// Returns the earliest unexpected message that matches, or queues `receive` and returns null. A
  /// receive that is posted again keeps its place.
  Message post(P2pCall& receive);

  /// Returns the earliest posted receive that matches, or queues `message` and returns null.
  P2pCall* arrive(const Message& message);

  /// The number of unmatched receives: in all, and from one peer or from kAnyRank.
  std::size_t receives() const { return receives_.size(); }
  std::size_t receives_from(int peer) const {
    const auto found = receives_by_peer_.find(peer);
    return found == receives_by_peer_.end() ? 0 : found->second;
  }

  /// These two search all queues.
  std::vector<P2pCall*> list_receives_from(int peer) const;
  std::vector<Message> list_announced_by(int peer) const;

  /// Removes an unmatched receive.
  void withdraw(const P2pCall& receive) { remove(receive, /*is_matched=*/false); }

  /// When a receive ahead of `receive` in its queue was last matched.
  Clock::time_point last_match_before(const P2pCall& receive) const;

  /// The unexpected message with this key, or null.
  Message find(const MessageKey& key) const;

  /// Whether the queue of `key` has an unexpected message with a number up to `last`.
  bool has_messages_like(const MessageKey& key, std::uint64_t last = UINT64_MAX) const {
    const auto* head = messages_.head_of(key);
    return head != nullptr && head->first.number <= last;
  }

  /// False if a receive that was posted later may have taken a message that `receive` would match.
  bool is_latest_match(const P2pCall& receive) const {
    return latest_matches_[slot_of(receive.tag, receive.peer)] <= receive.number;
  }

  /// Removes the void messages at the end of the queue of `key`. A void message that has others
  /// behind it stays, or their receives would each get the wrong message.
  void drop_void_messages(MessageKey key);

 private:
  using MessageEntry = TagTable<Message>::Bucket::value_type;

  static MessageKey key_of(const P2pCall& receive) {
    return {receive.tag, receive.is_stream_ordered, receive.peer, receive.number};
  }

  static std::size_t slot_of(std::uint64_t tag, int peer) {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    return ((tag * kGoldenRatio + static_cast<std::uint64_t>(peer)) * kGoldenRatio) >> 56;
  }

  void note_match(const P2pCall& receive, int sender);
  const MessageEntry* earliest_from_any_rank(MessageKey key) const;
  void remove(const P2pCall& receive, bool is_matched);

  TagTable<P2pCall*> receives_;
  TagTable<Message> messages_;
  std::map<int, std::size_t> receives_by_peer_;
  std::uint64_t last_serial_ = 0;

  // The highest number of a matched receive, by a hash of its tag and its sender or kAnyRank.
  std::array<std::uint64_t, 256> latest_matches_{};
};

}  // namespace gloo_rocm
