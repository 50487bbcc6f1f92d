// Pairs receives with messages: per tag and peer in the order of their coming, and without a
// search.
#pragma once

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
  /// Each returns the earliest partner that waits, or keeps its argument waiting and returns null.
  std::shared_ptr<IncomingMessage> post(P2pCall& receive);
  P2pCall* arrive(const std::shared_ptr<IncomingMessage>& incoming);

  /// How many receives wait: in all, and for one peer or kAnyRank.
  std::size_t receives() const { return receives_; }
  std::size_t receives_from(int peer) const {
    const auto found = receives_by_peer_.find(peer);
    return found == receives_by_peer_.end() ? 0 : found->second;
  }

  /// When a receive that waited in line with this one last got its message.
  Clock::time_point last_match_before(const P2pCall& receive) const {
    return tags_.at(receive.tag).receives.at(receive.peer).last_match;
  }

 private:
  template <class Pointer>
  struct Queue {
    std::list<std::pair<std::uint64_t, Pointer>> entries;  // With their turns. Never empty.
    Clock::time_point last_match;
  };

  // By peer.
  struct Tag {
    std::map<int, Queue<P2pCall*>> receives;
    std::map<int, Queue<std::shared_ptr<IncomingMessage>>> arrivals;
  };

  template <class Queues>
  auto pop(std::uint64_t tag, Queues& queues, typename Queues::iterator queue);

  std::unordered_map<std::uint64_t, Tag> tags_;
  std::map<int, std::size_t> receives_by_peer_;
  std::size_t receives_ = 0;
  std::uint64_t turns_ = 0;
};

}  // namespace gloo_rocm
