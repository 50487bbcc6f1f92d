#include "compat/matcher.h"

#include <algorithm>

namespace gloo::compat {

std::optional<Match> Matcher::match(const ReceivedHeader& message) {
  const std::uint64_t slot = message.header->slot;
  if (message.header->kind == MessageHeader::Kind::write) {
    const auto window = windows_.find({message.peer, slot});
    if (window != windows_.end()) return Match{message, window->second};
    early_writes_.push_back(message);
    return std::nullopt;
  }
  auto& [receives, unexpected] = slots_[slot];
  const auto receive = std::ranges::find_if(receives, [&message](const Receive& each) {
    return std::ranges::binary_search(each.sources, message.peer);
  });
  if (receive == receives.end()) {
    unexpected.push_back(message);
    return std::nullopt;
  }
  Match found{message, receive->region};
  forget(*receive);
  receives.erase(receive);
  prune(slot);
  return found;
}

std::optional<Match> Matcher::post(Region region, std::vector<int> sources, std::uint64_t slot) {
  auto& [receives, unexpected] = slots_[slot];
  const auto rts = std::ranges::find_if(unexpected, [&sources](const ReceivedHeader& each) {
    return std::ranges::binary_search(sources, each.peer);
  });
  if (rts == unexpected.end()) {
    ++region.buffer->unmatched;
    ++(sources.size() == 1 ? awaited_[sources[0]] : multi_source_receives_);
    receives.push_back({std::move(region), std::move(sources)});
    return std::nullopt;
  }
  Match found{*rts, std::move(region)};
  unexpected.erase(rts);
  prune(slot);
  return found;
}

std::vector<Match> Matcher::open_window(const Region& region, int peer, std::uint64_t slot) {
  windows_[{peer, slot}] = region;
  ++region.buffer->unmatched;
  std::vector<Match> matches;
  early_writes_.remove_if([&](const ReceivedHeader& write) {
    if (write.peer != peer || write.header->slot != slot) return false;
    matches.push_back({write, region});
    return true;
  });
  return matches;
}

void Matcher::withdraw(const BufferState& buffer) {
  std::erase_if(windows_,
                [&](const auto& window) { return window.second.buffer.get() == &buffer; });
  for (auto& [number, slot] : slots_) {
    slot.receives.remove_if([&](const Receive& receive) {
      if (receive.region.buffer.get() != &buffer) return false;
      forget(receive);
      return true;
    });
  }
  std::erase_if(slots_, [](const auto& slot) {
    return slot.second.receives.empty() && slot.second.unexpected.empty();
  });
}

std::set<int> Matcher::sources_of(const BufferState& buffer) const {
  std::set<int> ranks;
  for (const auto& [place, window] : windows_) {
    if (window.buffer.get() == &buffer) ranks.insert(place.first);
  }
  for (const auto& [number, slot] : slots_) {
    for (const auto& [region, sources] : slot.receives) {
      if (region.buffer.get() == &buffer) ranks.insert(sources.begin(), sources.end());
    }
  }
  return ranks;
}

void Matcher::forget(const Receive& receive) {
  --receive.region.buffer->unmatched;
  if (receive.sources.size() > 1) {
    --multi_source_receives_;
  } else if (--awaited_[receive.sources[0]] == 0) {
    awaited_.erase(receive.sources[0]);
  }
}

void Matcher::prune(std::uint64_t slot) {
  const auto found = slots_.find(slot);
  if (found->second.receives.empty() && found->second.unexpected.empty()) slots_.erase(found);
}

}  // namespace gloo::compat
