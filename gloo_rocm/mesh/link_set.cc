#include "gloo_rocm/mesh/link_set.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/plan/selection.h"
#include "transport/tcp/tcp_stream.h"

namespace gloo_rocm {

static_assert(kSharedMemoryRoundBytes <= ShmLinks::kMaxLentPerRound);

LinkSet::LinkSet(Group group, [[maybe_unused]] Transport transport) : group_(group) {
  by_peer_.fill(std::vector<Links*>(group.size));
  by_peer_[static_cast<std::size_t>(Traffic::messages)][group.rank] = &loop_;
  if constexpr (GLOO_ROCM_HAS_UV) {
    if (transport == Transport::uv) uv_ = make_uv_loop();
  }
}

void LinkSet::add(Connection connection) {
  const Traffic traffic = connection.traffic;
  Links*& links = by_peer_[static_cast<std::size_t>(traffic)][connection.peer];
  links = connection.own_memory ? &share_memory(std::move(connection))
                                : &add_stream(std::move(connection));
  if (traffic == Traffic::collectives && std::ranges::count(for_collectives_, links) == 0)
    for_collectives_.push_back(links);
}

Links& LinkSet::share_memory(Connection connection) {
  const bool is_private = connection.traffic == Traffic::messages;
  if (is_private) {
    private_arenas_.push_back(
        std::make_unique<ShmLinks>(group_.rank, group_.size, connection.own_memory));
  } else if (!shared_arena_) {
    shared_arena_.emplace(group_.rank, group_.size, connection.own_memory);
  }
  ShmLinks& links = is_private ? *private_arenas_.back() : *shared_arena_;
  links.add(connection.peer, std::move(connection.socket), std::move(connection.their_memory));
  return links;
}

Links& LinkSet::add_stream(Connection connection) {
  std::unique_ptr<Stream> stream = std::move(connection.stream);
  if constexpr (GLOO_ROCM_HAS_UV) {
    if (uv_) stream = open_uv_stream(uv_, connection.peer, std::move(connection.socket));
  }
  if (!stream) stream = std::make_unique<TcpStream>(connection.peer, std::move(connection.socket));
  std::optional<StreamLinks>& links = streams_[static_cast<std::size_t>(connection.traffic)];
  if (!links) links.emplace(group_.size);
  links->add(std::move(stream));
  return *links;
}

}  // namespace gloo_rocm
