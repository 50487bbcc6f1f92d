#include "gloo_rocm/p2p/rank_search.h"

#include <algorithm>
#include <utility>

namespace gloo_rocm {
namespace {

RankSearch::Answer answer_in(Rpc::Reply& reply, int group_size) {
  using enum RankSearch::Answer;
  if (reply.outcome == RpcOutcome::silent || reply.has_silent_route) return silent;
  if (reply.outcome == RpcOutcome::refused || !reply.body.get<bool>()) return gone;
  return FlightRecord::read(reply.body, group_size).is_leaving ? leaving : present;
}

}  // namespace

RankSearch::RankSearch(Connections& connections, std::vector<int> ranks,
                       std::initializer_list<Answer> wanted)
    : loop_(connections.job()->loop()), ranks_(std::move(ranks)), wanted_(wanted) {
  const auto on_reply = [this, size = connections.group().size](Rpc::Reply& reply) {
    if (examine(answer_in(reply, size))) return false;
    if (++next_ < ranks_.size()) rpc_->call(ranks_[next_]);
    return true;
  };
  const auto on_done = [this, &connections] {
    // Without a descriptor or memory, nothing is known of the rank.
    if (rpc_->error() && next_ < ranks_.size()) examine(Answer::silent);
    has_ended_ = true;
    connections.notifier().notify();
  };
  const EventLoop::Lock lock = loop_.lock();
  rpc_.emplace(
      loop_, std::vector{ranks_.front()},
      query_rpc(connections.ranks(), WireWriter().put(Topic::flight_record), on_reply, on_done));
}

RankSearch::~RankSearch() {
  const EventLoop::Lock lock = loop_.lock();
  rpc_.reset();
}

bool RankSearch::examine(Answer answer) {
  if (std::ranges::count(wanted_, answer) > 0) found_ = ranks_[next_];
  return found_.has_value();
}

}  // namespace gloo_rocm
