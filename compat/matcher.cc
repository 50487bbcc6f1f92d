#include "compat/matcher.h"

#include <algorithm>

namespace gloo::compat {

std::optional<Match> Matcher::announce(const Announcement& message) {
  const std::uint64_t slot = message.notice->slot;
  if (message.notice->kind == Notice::Kind::write) {
    const auto window = windows_.find({message.peer, slot});
    if (window != windows_.end()) return Match{message, window->second};
    early_writes_.push_back(message);
    return std::nullopt;
  }
  auto& [receives, offers] = slots_[slot];
  const auto receive = std::ranges::find_if(receives, [&message](const Receive& each) {
    return std::ranges::binary_search(each.sources, message.peer);
  });
  if (receive == receives.end()) {
    offers.push_back(message);
    return std::nullopt;
  }
  Match match{message, receive->region};
  forget(*receive);
  receives.erase(receive);
  prune(slot);
  return match;
}

std::optional<Match> Matcher::post(Region region, std::vector<int> sources, std::uint64_t slot) {
  auto& [receives, offers] = slots_[slot];
  const auto offer = std::ranges::find_if(offers, [&sources](const Announcement& each) {
    return std::ranges::binary_search(sources, each.peer);
  });
  if (offer == offers.end()) {
    ++region.account->unmatched;
    ++(sources.size() == 1 ? awaited_[sources[0]] : choices_);
    receives.push_back({std::move(region), std::move(sources)});
    return std::nullopt;
  }
  Match match{*offer, std::move(region)};
  offers.erase(offer);
  prune(slot);
  return match;
}

std::vector<Match> Matcher::open_window(const Region& region, int peer, std::uint64_t slot) {
  windows_[{peer, slot}] = region;
  ++region.account->unmatched;
  std::vector<Match> matches;
  early_writes_.remove_if([&](const Announcement& write) {
    if (write.peer != peer || write.notice->slot != slot) return false;
    matches.push_back({write, region});
    return true;
  });
  return matches;
}

void Matcher::withdraw(const Account& account) {
  std::erase_if(windows_,
                [&](const auto& window) { return window.second.account.get() == &account; });
  for (auto& [number, slot] : slots_) {
    slot.receives.remove_if([&](const Receive& receive) {
      if (receive.region.account.get() != &account) return false;
      forget(receive);
      return true;
    });
  }
  std::erase_if(slots_, [](const auto& slot) {
    return slot.second.receives.empty() && slot.second.offers.empty();
  });
}

std::set<int> Matcher::sources_of(const Account& account) const {
  std::set<int> ranks;
  for (const auto& [place, window] : windows_) {
    if (window.account.get() == &account) ranks.insert(place.first);
  }
  for (const auto& [number, slot] : slots_) {
    for (const auto& [region, sources] : slot.receives) {
      if (region.account.get() == &account) ranks.insert(sources.begin(), sources.end());
    }
  }
  return ranks;
}

void Matcher::forget(const Receive& receive) {
  --receive.region.account->unmatched;
  if (receive.sources.size() > 1) {
    --choices_;
  } else if (--awaited_[receive.sources[0]] == 0) {
    awaited_.erase(receive.sources[0]);
  }
}

void Matcher::prune(std::uint64_t slot) {
  const auto found = slots_.find(slot);
  if (found->second.receives.empty() && found->second.offers.empty()) slots_.erase(found);
}

}  // namespace gloo::compat
