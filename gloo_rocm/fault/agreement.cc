#include "gloo_rocm/fault/agreement.h"

#include <algorithm>

#include "gloo_rocm/fault/protocol.h"
#include "support/hash.h"
#include "support/host.h"
#include "support/text.h"

namespace gloo_rocm {

using std::chrono::milliseconds;

AcceptorState Agreements::on_proposal(const std::string& path, const Proposal& proposal) {
  // Paths grow with every shrink, and a monitoring connection carries all that have had a vote.
  const std::string agreement = fingerprint(path);
  Monitor* monitor = owner_.monitor();
  if (monitor != nullptr && proposal.ballot > 0 && !monitor->announce_vote(agreement))
    return {.abstains = true};
  states_[path].consider(proposal);
  AcceptorState state = states_[path];
  state.has_group = owner_.has_group(path);
  if (monitor == nullptr) return state;
  state.lost = monitor->detector().lost(agreement);
  state.lost_without_vote = monitor->detector().lost_without_vote(agreement);
  return state;
}

void Agreements::on_decision(const std::string& path, const Proposal& decision) {
  states_[path].learn(decision);
  wake();
}

std::vector<Proposer::Reply> Agreements::send(EventLoop::Lock& lock, const RankMap& ranks,
                                              const std::string& path,
                                              const Proposer::Round& round) {
  wait(lock, Deadline::after(round.pause), [&] { return states_[path].is_decided; });
  std::vector<Proposer::Reply> replies;
  std::vector<int> others = round.ranks;
  if (const int self = ranks.group().rank; std::erase(others, self) > 0)
    replies.push_back({self, RpcOutcome::answered, on_proposal(path, round.proposal)});
  WireWriter request;
  round.proposal.write(request.put(Topic::proposal).put(path));
  Rpc rpc(loop(), others, query_rpc(ranks, request, [&replies](Rpc::Reply& reply) {
            const bool has_state = reply.outcome == RpcOutcome::answered;
            replies.push_back({reply.rank, reply.outcome,
                               has_state ? AcceptorState::read(reply.body) : AcceptorState()});
            return true;
          }));
  if (!others.empty()) rpc.finish(lock);
  if (rpc.error()) std::rethrow_exception(rpc.error());
  return replies;
}

std::vector<int> Agreements::agree(EventLoop::Lock& lock, const RankMap& ranks,
                                   milliseconds timeout, const std::vector<int>& late) {
  const auto job_rank = [&ranks](int rank) { return ranks.job_rank(rank); };
  const auto has_ended_here = [&ranks](int rank) {
    return ranks.peer(rank).is_seen_to_have_ended(ranks.self());
  };
  Proposer proposer({ranks.group(), timeout, late, job_rank, has_ended_here}, Clock::now());
  AcceptorState& own = states_[ranks.path()];
  own.is_shrinking = true;
  try {
    std::vector<Proposer::Reply> replies{{ranks.group().rank, RpcOutcome::answered, own}};
    while (const std::optional<Proposer::Round> round = proposer.next(replies, Clock::now()))
      replies = send(lock, ranks, ranks.path(), *round);
  } catch (const std::exception&) {
    own.is_shrinking = false;
    throw;
  }
  own.decide(proposer.decision());
  if (proposer.has_led()) {
    WireWriter notice;
    proposer.decision().write(notice.put(Topic::decision));
    owner_.notify_all(ranks, notice);
  }
  return proposer.decision().members;
}

// A rank that has given up early is at a lower attempt than the others, and catches up.
std::string Agreements::await_members(EventLoop::Lock& lock, const RankMap& ranks,
                                      const std::string& name, const std::vector<int>& members,
                                      milliseconds timeout) {
  const Deadline deadline = Deadline::after(timeout);
  const std::string path = concat(ranks.path(), "/", name);
  AcceptorState& own = states_[path];
  own.is_shrinking = true;
  std::map<int, AcceptorState> latest;
  try {
    for (milliseconds pause{0};;
         pause = std::min(2 * pause + milliseconds(1), timers::kLongestPause)) {
      std::vector<int> missing = members;
      std::erase_if(missing, [&](int rank) {
        const AcceptorState& state = rank == ranks.group().rank ? own : latest[rank];
        return state.is_shrinking && state.promised == own.promised;
      });
      if (missing.empty()) return concat(name, ".", own.promised);
      if (deadline.has_passed()) {
        throw RemoteError::timeout(
            concat(describe_ranks(missing), " did not ask for these members within ",
                   describe(timeout)),
            missing);
      }
      for (const Proposer::Reply& reply : send(lock, ranks, path, {missing, {}, pause})) {
        if (reply.outcome == RpcOutcome::refused) throw ranks.loss_of(reply.rank);
        latest[reply.rank] = reply.state;
        own.promised = std::max(own.promised, reply.state.promised);
      }
    }
  } catch (const std::exception&) {
    own.is_shrinking = false;
    throw;
  }
}

void Agreements::end_attempt(const RankMap& ranks, const std::string& name) {
  AcceptorState& own = states_[concat(ranks.path(), "/", name)];
  own.is_shrinking = false;
  ++own.promised;
}

}  // namespace gloo_rocm
