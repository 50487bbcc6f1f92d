// One rank's finished links, by their traffic and their peer.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gloo_rocm/plan/plan.h"
#include "gloo_rocm/plan/tiling.h"
#include "transport/provider.h"
#include "transport/self_links.h"

namespace gloo_rocm {

/// Two ranks have a link for each kind of traffic, so that none holds up another. Each kind of
/// collective names its first rail's traffic, and the values after it are the other rails'.
enum class Traffic : std::uint8_t {
  messages,
  messages_downward,  ///< From the higher rank, if `messages` is safe in one direction only.
  collectives,
  tagged_collectives = collectives + kMaxRails,
  enqueued = tagged_collectives + kMaxRails
};
inline constexpr int kTraffics = 2 + 3 * kMaxRails;

constexpr int index_of(Traffic traffic) {
  return static_cast<int>(traffic);
}

constexpr bool is_for_messages(Traffic traffic) {
  return traffic <= Traffic::messages_downward;
}

/// Only collectives have other rails than 0.
constexpr Traffic on_rail(Traffic traffic, int rail) {
  return static_cast<Traffic>(index_of(traffic) + rail);
}

/// Messages count as the first rail's, since one thread drives both.
constexpr int rail_of(Traffic traffic) {
  if (traffic < Traffic::collectives) return 0;
  return (index_of(traffic) - index_of(Traffic::collectives)) % kMaxRails;
}

std::string describe(Traffic traffic);

/// A link that the event loop has set up, on its way to the engine.
struct NewLink {
  Traffic traffic;
  int peer;
  std::unique_ptr<PendingLink> link;
};

class LinkSet {
 public:
  explicit LinkSet(Group group);

  /// A link of any rail but the first is set aside, since that rail's thread may be at work.
  void add(NewLink link);

  /// Adds the links that were set aside for the rails of `traffic`, of which none may be running.
  void catch_up(Traffic traffic);

  /// As Links::abandon(), for all links. No rail may be running.
  void abandon() noexcept;

  /// Null until the link has been added.
  Links* to(Traffic traffic, int peer) const {
    const std::vector<Links*>& by_peer = traffics_[index_of(traffic)].by_peer;
    return by_peer.empty() ? nullptr : by_peer[peer];
  }

  /// Each kind of link that a traffic has.
  const LinkList& kinds_of(Traffic traffic) const { return traffics_[index_of(traffic)].kinds; }

 private:
  struct TrafficLinks {
    LinkList kinds;
    std::vector<Links*> by_peer;
  };

  void attach(const NewLink& link);

  int group_size_;
  SelfLinks self_;
  std::array<TrafficLinks, kTraffics> traffics_;
  std::vector<NewLink> set_aside_;
};

}  // namespace gloo_rocm
