// One rank's links, and how a connection becomes one. The engine knows no transport but through
// this.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "gloo_rocm/mesh/connection.h"
#include "gloo_rocm/options.h"
#include "gloo_rocm/plan/plan.h"
#include "transport/loop_links.h"
#include "transport/shm/shm_links.h"
#include "transport/stream_links.h"
#include "transport/uv/uv_loop.h"

namespace gloo_rocm {

class LinkSet {
 public:
  LinkSet(Group group, Transport transport);

  /// A link of any rail but the first is set aside, since that rail's thread may be at work.
  void add(Connection connection);

  /// Adds what was set aside. No job may be running.
  void catch_up();

  /// Null until the link has been added.
  Links* to(Traffic traffic, int peer) const {
    const std::vector<Links*>& by_peer = traffics_[index_of(traffic)].by_peer;
    return by_peer.empty() ? nullptr : by_peer[peer];
  }

  /// Each kind of link that a traffic has.
  const std::vector<std::unique_ptr<Links>>& kinds_of(Traffic traffic) const {
    return traffics_[index_of(traffic)].kinds;
  }

 private:
  // The links of one traffic, which share nothing with another's.
  struct Bundle {
    std::vector<std::unique_ptr<Links>> kinds;
    ShmLinks* arena = nullptr;  // The last one made.
    StreamLinks* streams = nullptr;
    std::vector<Links*> by_peer;
  };

  void take_in(Connection connection);
  Links& share_memory(Bundle& bundle, Connection connection) const;
  Links& add_stream(Bundle& bundle, Connection connection);

  Group group_;
  std::array<std::shared_ptr<UvLoop>, kMaxRails> uv_loops_;  // By rail, if the transport is uv.
  LoopLinks loop_;
  std::array<Bundle, kTraffics> traffics_;
  std::vector<Connection> set_aside_;
};

}  // namespace gloo_rocm
