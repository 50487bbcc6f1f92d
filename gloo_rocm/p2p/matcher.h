// Tag matching: pairs posted receives with incoming messages, first in, first out for each tag and
// peer, and without a linear search.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>

#include "gloo_rocm/p2p/channel.h"

namespace gloo_rocm {

class Matcher {
 public:
  /// Returns the earliest unexpected message that matches, or queues `receive` and returns null.
  std::shared_ptr<IncomingMessage> post(P2pCall& receive);

  /// Returns the earliest posted receive that matches, or queues `message` and returns null.
  P2pCall* arrive(const std::shared_ptr<IncomingMessage>& message);

  /// The number of unmatched receives: in all, and from one peer or from kAnyRank.
  std::size_t receives() const { return receives_; }
  std::size_t receives_from(int peer) const {
    const auto found = receives_by_peer_.find(peer);
    return found == receives_by_peer_.end() ? 0 : found->second;
  }

  /// When a receive ahead of `receive` in its queue was last matched.
  Clock::time_point last_match_before(const P2pCall& receive) const {
    return tags_[receive.is_stream_ordered ? 1 : 0]
        .at(receive.tag)
        .receives.at(receive.peer)
        .last_match;
  }

 private:
  template <class Pointer>
  struct Queue {
    std::list<std::pair<std::uint64_t, Pointer>> entries;  // With serials. Never empty.
    Clock::time_point last_match;
  };

  // The queues of one tag, by peer. Serial numbers order the entries of different queues.
  struct TagQueues {
    std::map<int, Queue<P2pCall*>> receives;
    std::map<int, Queue<std::shared_ptr<IncomingMessage>>> messages;
  };

  using Tags = std::unordered_map<std::uint64_t, TagQueues>;

  template <class Queues>
  static auto pop(Tags& tags, std::uint64_t tag, Queues& queues, typename Queues::iterator queue);

  std::array<Tags, 2> tags_;  // The second is for stream-ordered messages.
  std::map<int, std::size_t> receives_by_peer_;
  std::size_t receives_ = 0;
  std::uint64_t next_serial_ = 0;
};

}  // namespace gloo_rocm
