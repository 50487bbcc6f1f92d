// One rank's links, and how a connection becomes one. The engine knows no transport but through
// this.
#pragma once

#include <array>
#include <memory>
#include <optional>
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

  void add(Connection connection);

  /// Null until the link has been added.
  Links* to(Traffic traffic, int peer) const {
    return by_peer_[static_cast<std::size_t>(traffic)][peer];
  }

  /// Each kind of link that collectives use.
  const std::vector<Links*>& for_collectives() const { return for_collectives_; }

 private:
  Links& share_memory(Connection connection);
  Links& add_stream(Connection connection);

  Group group_;
  std::shared_ptr<UvLoop> uv_;

  LoopLinks loop_;
  std::optional<ShmLinks> shared_arena_;
  std::vector<std::unique_ptr<ShmLinks>> private_arenas_;
  std::array<std::optional<StreamLinks>, 2> streams_;  // By traffic, as is the next.
  std::array<std::vector<Links*>, 2> by_peer_;
  std::vector<Links*> for_collectives_;
};

}  // namespace gloo_rocm
