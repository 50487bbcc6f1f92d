// The notices and queries of failure handling. The job dispatches them by their topic.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "control/rpc.h"
#include "gloo_rocm/core/rank_map.h"
#include "gloo_rocm/fault/timers.h"

namespace gloo_rocm {

/// The first byte of a notice's body, or of a query's request.
enum class Topic : std::uint8_t {
  error,     ///< A notice, with the sequence number of the failed call and a RemoteError.
  death,     ///< A notice, with the dead rank's number in the job.
  decision,  ///< A notice, with the Proposal that an agreement has decided on.
  status,    ///< A query. The reply says whether the rank has the group, and then has a RankStatus.
  proposal,  ///< A query, with a group's path and a Proposal. The reply is an AcceptorState.
};

/// An RPC that does its best, briefly, to deliver `body`.
inline Rpc::Config notice_rpc(const RankMap& ranks, const WireWriter& body,
                              std::function<void()> on_done) {
  const auto target = [ranks, body](int rank) {
    Connector::Target notice = ranks.target(rank, Purpose::notice, body.bytes());
    notice.deadline = Deadline::after(timers::kNotice);
    return notice;
  };
  return {target, {}, std::move(on_done), Deadline::after(timers::kAllNotices)};
}

/// `ranks` must outlive the RPC.
inline Rpc::Config query_rpc(const RankMap& ranks, const WireWriter& request,
                             std::function<bool(Rpc::Reply&)> on_reply,
                             std::function<void()> on_done = {},
                             Deadline deadline = Deadline::never()) {
  const auto target = [&ranks, request](int rank) {
    Connector::Target query = ranks.target(rank, Purpose::query);
    query.request = request.bytes();
    query.longest_reply = 1 << 20;
    query.deadline = Deadline::after(timers::kQuery);
    return query;
  };
  return {target, std::move(on_reply), std::move(on_done), deadline};
}

}  // namespace gloo_rocm
