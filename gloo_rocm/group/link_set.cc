#include "gloo_rocm/group/link_set.h"

#include <utility>

#include "gloo_rocm/plan/selection.h"
#include "transport/tcp/tcp_stream.h"

namespace gloo_rocm {

static_assert(kSharedMemoryRoundBytes <= ShmLinks::kMaxLentPerRound);

namespace {

template <class Kind, class... Arguments>
Kind* add_kind(std::vector<std::unique_ptr<Links>>& kinds, const Arguments&... arguments) {
  return static_cast<Kind*>(kinds.emplace_back(std::make_unique<Kind>(arguments...)).get());
}

}  // namespace

LinkSet::LinkSet(Group group, [[maybe_unused]] Transport transport) : group_(group) {
  if constexpr (GLOO_ROCM_HAS_UV) {
    if (transport == Transport::uv) uv_loops_[0] = make_uv_loop();
  }
  std::vector<Links*>& correspondents = traffics_[index_of(Traffic::messages)].by_peer;
  correspondents.resize(group.size);
  correspondents[group.rank] = &loop_;
}

void LinkSet::add(Connection connection) {
  if (rail_of(connection.traffic) == 0) return take_in(std::move(connection));
  set_aside_.push_back(std::move(connection));
}

void LinkSet::catch_up() {
  for (Connection& connection : std::exchange(set_aside_, {})) take_in(std::move(connection));
}

void LinkSet::take_in(Connection connection) {
  Bundle& bundle = traffics_[index_of(connection.traffic)];
  bundle.by_peer.resize(group_.size);
  Links*& links = bundle.by_peer[connection.peer];
  links = connection.own_memory ? &share_memory(bundle, std::move(connection))
                                : &add_stream(bundle, std::move(connection));
}

// Each link for messages has an arena of its own.
Links& LinkSet::share_memory(Bundle& bundle, Connection connection) const {
  if (bundle.arena == nullptr || connection.traffic == Traffic::messages)
    bundle.arena =
        add_kind<ShmLinks>(bundle.kinds, group_.rank, group_.size, connection.own_memory);
  bundle.arena->add(connection.peer, std::move(connection.socket),
                    std::move(connection.their_memory));
  return *bundle.arena;
}

Links& LinkSet::add_stream(Bundle& bundle, Connection connection) {
  std::unique_ptr<Stream> stream = std::move(connection.stream);
  if constexpr (GLOO_ROCM_HAS_UV) {
    if (uv_loops_[0]) {
      std::shared_ptr<UvLoop>& loop = uv_loops_[rail_of(connection.traffic)];
      if (!loop) loop = make_uv_loop();
      stream = open_uv_stream(loop, connection.peer, std::move(connection.socket));
    }
  }
  if (!stream) stream = std::make_unique<TcpStream>(connection.peer, std::move(connection.socket));
  if (bundle.streams == nullptr) bundle.streams = add_kind<StreamLinks>(bundle.kinds, group_.size);
  bundle.streams->add(std::move(stream));
  return *bundle.streams;
}

}  // namespace gloo_rocm
