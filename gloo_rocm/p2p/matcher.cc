#include "gloo_rocm/p2p/matcher.h"

#include <algorithm>

#include "gloo_rocm/calls.h"

namespace gloo_rocm {
namespace {

constexpr auto kFirstTurn = [](const auto& queue) { return queue.second.entries.front().first; };

}  // namespace

template <class Queues>
auto Matcher::pop(std::uint64_t tag, Queues& queues, typename Queues::iterator queue) {
  auto first = std::move(queue->second.entries.front().second);
  queue->second.entries.pop_front();
  if (queue->second.entries.empty()) {
    queues.erase(queue);
  } else {
    queue->second.last_match = Clock::now();
  }
  const auto found = tags_.find(tag);
  if (found->second.receives.empty() && found->second.arrivals.empty()) tags_.erase(found);
  return first;
}

std::shared_ptr<IncomingMessage> Matcher::post(P2pCall& receive) {
  auto& [receives, arrivals] = tags_[receive.tag];
  const auto queue = receive.peer == kAnyRank ? std::ranges::min_element(arrivals, {}, kFirstTurn)
                                              : arrivals.find(receive.peer);
  if (queue != arrivals.end()) return pop(receive.tag, arrivals, queue);
  receives[receive.peer].entries.emplace_back(turns_++, &receive);
  ++receives_by_peer_[receive.peer];
  ++receives_;
  return nullptr;
}

P2pCall* Matcher::arrive(const std::shared_ptr<IncomingMessage>& incoming) {
  auto& [receives, arrivals] = tags_[incoming->tag];
  auto queue = receives.find(incoming->peer);
  const auto open = receives.find(kAnyRank);
  if (open != receives.end() && (queue == receives.end() || kFirstTurn(*open) < kFirstTurn(*queue)))
    queue = open;
  if (queue == receives.end()) {
    arrivals[incoming->peer].entries.emplace_back(turns_++, incoming);
    return nullptr;
  }
  --receives_by_peer_[queue->first];
  --receives_;
  return pop(incoming->tag, receives, queue);
}

}  // namespace gloo_rocm
