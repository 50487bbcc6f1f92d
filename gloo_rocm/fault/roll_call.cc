#include "gloo_rocm/fault/roll_call.h"

#include <algorithm>
#include <map>

#include "gloo_rocm/fault/protocol.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;

// A rank that is silent is left out of the result.
std::map<int, RollCall> ask(EventLoop& loop, EventLoop::Lock& lock, const RankMap& ranks,
                            const std::string& name, const std::vector<int>& whom,
                            milliseconds time_for_each) {
  std::map<int, RollCall> replies;
  const auto on_reply = [&](Rpc::Reply& reply) {
    if (reply.outcome == RpcOutcome::refused && !reply.has_silent_route)
      replies[reply.rank].gone = {reply.rank};
    if (reply.outcome == RpcOutcome::answered)
      replies[reply.rank] = RollCall::read(reply.body, ranks.group().size);
    return true;
  };
  const auto target = [&](int rank) {
    return query_target(ranks, rank, WireWriter().put(Topic::roll_call).put(name), time_for_each);
  };
  Rpc rpc(loop, whom, {target, on_reply});
  rpc.finish(lock);
  if (rpc.error()) std::rethrow_exception(rpc.error());
  return replies;
}

}  // namespace

// The pauses grow with the time waited, so the queries grow with its logarithm.
void RollCall::await(EventLoop& loop, EventLoop::Lock& lock, const RankMap& ranks,
                     const std::string& name, const std::vector<int>& members, milliseconds timeout,
                     const std::function<bool()>& is_called_off) try {
  const Clock::time_point start = Clock::now();
  const Deadline deadline = Deadline::after(timeout);
  const int lowest = members.front();
  const bool is_lowest = lowest == ranks.group().rank;
  *this = {.attempt = attempt, .is_present = true};
  missing = is_lowest ? std::vector(members.begin() + 1, members.end()) : std::vector{lowest};
  for (std::map<int, RollCall> latest; !missing.empty();) {
    const auto waited = std::chrono::ceil<milliseconds>(Clock::now() - start);
    const milliseconds pause = std::min(waited / 2, timers::kLongestRollCallPause);
    EventLoop::unlocked(lock, [&] { sleep_for(pause, deadline); });
    for (const auto& [rank, reply] :
         ask(loop, lock, ranks, name, is_lowest ? missing : std::vector{lowest},
             timers::kQuery + pause)) {
      attempt = std::max(attempt, reply.attempt);
      if (!reply.gone.empty()) throw ranks.loss_of((gone = reply.gone).front());
      latest[rank] = reply;
    }
    const auto is_here = [&](int rank) {
      return rank == ranks.group().rank ||
             (latest[rank].is_present && latest[rank].attempt == attempt);
    };
    if (is_lowest) {
      missing = members;
      std::erase_if(missing, is_here);
    } else if (is_here(lowest)) {
      missing = latest[lowest].missing;
    }
    if (is_called_off && is_called_off()) return;
    if (!missing.empty() && deadline.has_passed()) {
      throw RemoteError::timeout(
          concat(ranks.short_names(missing), " did not ask for these members within ",
                 describe(timeout)),
          missing);
    }
  }
} catch (const std::exception&) {
  is_present = false;
  throw;
}

void RollCall::write(WireWriter& writer) const {
  write_ranks(writer.put(attempt).put(is_present), missing);
  write_ranks(writer, gone);
}

RollCall RollCall::read(WireReader& reader, int group_size) {
  return {reader.get<std::uint64_t>(), reader.get<bool>(), read_ranks(reader, group_size),
          read_ranks(reader, group_size)};
}

}  // namespace gloo_rocm
