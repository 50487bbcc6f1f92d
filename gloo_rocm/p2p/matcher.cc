#include "gloo_rocm/p2p/matcher.h"

#include <algorithm>

#include "gloo_rocm/calls.h"

namespace gloo_rocm {

IncomingMessage* Matcher::post(P2pCall& receive) {
  if (receive.number == 0) receive.number = ++last_number_;
  IncomingMessage* message = receive.peer == kAnyRank ? earliest_for_wildcard(receive)
                                                      : messages_.first_of(QueueKey::of(receive));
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

IncomingMessage* Matcher::earliest_for_wildcard(const P2pCall& receive) const {
  QueueKey key = QueueKey::of(receive);
  IncomingMessage* earliest = nullptr;
  for (const auto& [peer, count] : messages_.sizes_by_peer()) {
    if (count == 0 || !receive.accepts(peer)) continue;
    key.peer = peer;
    IncomingMessage* first = messages_.first_of(key);
    if (first != nullptr && (earliest == nullptr || first->arrival < earliest->arrival))
      earliest = first;
  }
  return earliest;
}

P2pCall* Matcher::first_wildcard_for(const IncomingMessage& message) const {
  if (receives_from(kAnyRank) == 0) return nullptr;
  P2pCall* const first = receives_.first_of({message.tag, kAnyRank, message.is_stream_ordered});
  P2pCall* receive = first;
  while (receive != nullptr && !receive->accepts(message.peer))
    receive = receive->later == first ? nullptr : receive->later;
  return receive;
}

P2pCall* Matcher::arrive(IncomingMessage& message) {
  P2pCall* receive = receives_.first_of(QueueKey::of(message));
  P2pCall* wildcard = first_wildcard_for(message);
  if (wildcard != nullptr && (receive == nullptr || wildcard->number < receive->number))
    receive = wildcard;
  if (receive == nullptr) {
    if (!message.is_synchronous) message.arrival = latest_arrival_ + 1;
    latest_arrival_ = std::max(latest_arrival_, message.arrival);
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
