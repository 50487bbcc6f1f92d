#include "gloo_rocm/p2p/matcher.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "gloo_rocm/calls.h"

namespace gloo_rocm {

Matcher::Message Matcher::post(P2pCall& receive) {
  if (receive.number == 0) receive.number = ++last_serial_;
  const MessageKey key = key_of(receive);
  const auto* head = key.peer == kAnyRank ? earliest_from_any_rank(key) : messages_.head_of(key);
  if (head != nullptr) {
    note_match(receive, head->first.peer);
    return messages_.take(head->first);
  }
  std::size_t& count = receives_by_peer_[receive.peer];
  receives_.insert(key, &receive);
  ++count;
  return nullptr;
}

void Matcher::note_match(const P2pCall& receive, int sender) {
  for (const int peer : {sender, kAnyRank}) {
    std::uint64_t& latest = latest_matches_[slot_of(receive.tag, peer)];
    latest = std::max(latest, receive.number);
  }
}

const Matcher::MessageEntry* Matcher::earliest_from_any_rank(MessageKey key) const {
  const auto& bucket = messages_.bucket_of(key);
  const MessageEntry* earliest = nullptr;
  for (key.peer = 0, key.number = 0;; ++key.peer) {
    const auto head = bucket.lower_bound(key);
    if (head == bucket.end()) return earliest;
    key.peer = head->first.peer;
    if (!head->first.has_queue_of(key)) return earliest;
    if (earliest == nullptr || head->second->arrival < earliest->second->arrival) earliest = &*head;
  }
}

P2pCall* Matcher::arrive(const Message& message) {
  MessageKey key = message->key;
  const auto* head = receives_.head_of(key);
  key.peer = kAnyRank;
  const auto* wildcard = receives_.head_of(key);
  if (wildcard != nullptr && (head == nullptr || wildcard->first.number < head->first.number))
    head = wildcard;
  if (head == nullptr) {
    message->arrival = ++last_serial_;
    messages_.insert(message->key, message);
    return nullptr;
  }
  P2pCall* receive = head->second;
  remove(*receive, /*is_matched=*/true);
  note_match(*receive, message->key.peer);
  return receive;
}

void Matcher::remove(const P2pCall& receive, bool is_matched) {
  const MessageKey key = key_of(receive);
  receives_.take(key);
  --receives_by_peer_[key.peer];
  if (const auto* head = receives_.head_of(key); head != nullptr && head->first > key)
    head->second->last_match = is_matched ? Clock::now() : receive.last_match;
}

Clock::time_point Matcher::last_match_before(const P2pCall& receive) const {
  return receives_.head_of(key_of(receive))->second->last_match;
}

std::vector<P2pCall*> Matcher::list_receives_from(int peer) const {
  if (receives_from(peer) == 0) return {};
  return receives_.select([peer](const P2pCall* receive) { return receive->peer == peer; });
}

std::vector<Matcher::Message> Matcher::list_announced_by(int peer) const {
  return messages_.select([peer](const Message& message) {
    return message->key.peer == peer && message->state == IncomingMessage::State::announced;
  });
}

Matcher::Message Matcher::find(const MessageKey& key) const {
  const auto& bucket = messages_.bucket_of(key);
  const auto found = bucket.find(key);
  return found == bucket.end() ? nullptr : found->second;
}

void Matcher::drop_void_messages(MessageKey key) {
  key.number = UINT64_MAX;
  while (has_messages_like(key)) {
    const auto& [last, message] = *std::prev(messages_.bucket_of(key).upper_bound(key));
    if (!message->is_void()) return;
    messages_.take(last);
  }
}

}  // namespace gloo_rocm
