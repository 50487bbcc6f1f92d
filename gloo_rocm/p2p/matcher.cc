#include "gloo_rocm/p2p/matcher.h"

#include <algorithm>

#include "gloo_rocm/calls.h"

namespace gloo_rocm {
namespace {

constexpr auto kFirstSerial = [](const auto& queue) { return queue.second.entries.front().first; };

}  // namespace

template <class Queues>
auto Matcher::pop(Tags& tags, std::uint64_t tag, Queues& queues, typename Queues::iterator queue) {
  auto first = std::move(queue->second.entries.front().second);
  queue->second.entries.pop_front();
  if (queue->second.entries.empty()) {
    queues.erase(queue);
  } else {
    queue->second.last_match = Clock::now();
  }
  const auto found = tags.find(tag);
  if (found->second.receives.empty() && found->second.messages.empty()) tags.erase(found);
  return first;
}

std::shared_ptr<IncomingMessage> Matcher::post(P2pCall& receive) {
  Tags& tags = tags_[receive.is_stream_ordered ? 1 : 0];
  auto& [receives, messages] = tags[receive.tag];
  const auto queue = receive.peer == kAnyRank ? std::ranges::min_element(messages, {}, kFirstSerial)
                                              : messages.find(receive.peer);
  if (queue != messages.end()) return pop(tags, receive.tag, messages, queue);
  receives[receive.peer].entries.emplace_back(next_serial_++, &receive);
  ++receives_by_peer_[receive.peer];
  ++receives_;
  return nullptr;
}

P2pCall* Matcher::arrive(const std::shared_ptr<IncomingMessage>& message) {
  Tags& tags = tags_[message->is_stream_ordered ? 1 : 0];
  auto& [receives, messages] = tags[message->tag];
  auto queue = receives.find(message->peer);
  const auto wildcard = receives.find(kAnyRank);
  if (wildcard != receives.end() &&
      (queue == receives.end() || kFirstSerial(*wildcard) < kFirstSerial(*queue)))
    queue = wildcard;
  if (queue == receives.end()) {
    messages[message->peer].entries.emplace_back(next_serial_++, message);
    return nullptr;
  }
  --receives_by_peer_[queue->first];
  --receives_;
  return pop(tags, message->tag, receives, queue);
}

}  // namespace gloo_rocm
