#include "gloo_rocm/p2p/matcher.h"

#include <algorithm>

#include "gloo_rocm/calls.h"

namespace gloo_rocm {

IncomingMessage* Matcher::post(P2pCall& receive) {
  if (receive.number == 0) receive.number = ++last_serial_;
  const QueueKey key = QueueKey::of(receive);
  IncomingMessage* message =
      key.peer == kAnyRank ? earliest_from_any_rank(key) : messages_.first_of(key);
  if (message == nullptr) {
    receives_.insert(receive);
    return nullptr;
  }
  messages_.remove(*message);
  note_match(receive, message->peer);
  return message;
}

void Matcher::note_match(const P2pCall& receive, int sender) {
  for (const int peer : {sender, kAnyRank}) {
    std::uint64_t& latest = latest_matches_[slot_of(receive.tag, peer)];
    latest = std::max(latest, receive.number);
  }
}

IncomingMessage* Matcher::earliest_from_any_rank(QueueKey key) const {
  IncomingMessage* earliest = nullptr;
  for (const auto& [peer, count] : messages_.sizes_by_peer()) {
    if (count == 0) continue;
    key.peer = peer;
    IncomingMessage* first = messages_.first_of(key);
    if (first != nullptr && (earliest == nullptr || first->arrival < earliest->arrival))
      earliest = first;
  }
  return earliest;
}

P2pCall* Matcher::arrive(IncomingMessage& message) {
  QueueKey key = QueueKey::of(message);
  P2pCall* receive = receives_.first_of(key);
  key.peer = kAnyRank;
  P2pCall* wildcard = receives_from(kAnyRank) > 0 ? receives_.first_of(key) : nullptr;
  if (wildcard != nullptr && (receive == nullptr || wildcard->number < receive->number))
    receive = wildcard;
  if (receive == nullptr) {
    message.arrival = ++last_serial_;
    messages_.insert(message);
    return nullptr;
  }
  if (P2pCall* first = receives_.remove(*receive)) first->last_match = Clock::now();
  note_match(*receive, message.peer);
  return receive;
}

IncomingMessage* Matcher::take_void_message(const QueueKey& key) {
  IncomingMessage* last = messages_.last_of(key);
  if (last == nullptr || !last->is_void()) return nullptr;
  messages_.remove(*last);
  return last;
}

}  // namespace gloo_rocm
