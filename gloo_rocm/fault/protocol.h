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
  error,          ///< A notice, with the sequence number of the failed call and a RemoteError.
  death,          ///< A notice, with whether it is a broadcast, and the dead ranks of the job.
  decision,       ///< A notice, with whether it is relayed, and the Proposal that has been decided.
  no_quorum,      ///< A notice, with a QuorumFailure.
  news,           ///< A notice that its sender has entered an agreement, or has left the group.
  flight_record,  ///< A query. The reply says whether the rank has the group, and has the record.
  report,         ///< A query. The reply is like that, with a RankReport.
  agreement,      ///< A query, with an AgreementRequest. The reply is an AcceptorState.
  roll_call,      ///< A query, with the name of a list of members. The reply is a RollCall.
};

inline Connector::Target query_target(const RankMap& ranks, int rank, const WireWriter& request,
                                      std::chrono::milliseconds timeout) {
  Connector::Target query = ranks.target(rank, Purpose::query);
  query.request = request.bytes();
  query.longest_reply = 1 << 20;
  query.deadline = Deadline::after(timeout);
  return query;
}

/// `ranks` must outlive the RPC.
inline Rpc::Config query_rpc(const RankMap& ranks, const WireWriter& request,
                             std::function<bool(Rpc::Reply&)> on_reply,
                             std::function<void()> on_done = {},
                             Deadline deadline = Deadline::never()) {
  const auto target = [&ranks, request](int rank) {
    return query_target(ranks, rank, request, timers::kQuery);
  };
  return {target, std::move(on_reply), std::move(on_done), deadline};
}

}  // namespace gloo_rocm
