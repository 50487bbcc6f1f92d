#include "gloo_rocm/fault/agreement_driver.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/fault/protocol.h"

namespace gloo_rocm {
namespace {

// Each silent rank holds a place in the window for seconds, so a wide window saves time. But a
// query takes a descriptor for each route.
std::size_t window_size() {
  return std::clamp<std::size_t>(descriptor_limit() / 16, 4, 256);
}

Agreement::Config config_for(const RankMap& ranks) {
  const auto job_rank = [&ranks](int rank) { return ranks.job_rank(rank); };
  const auto has_ended = [&ranks](int rank) {
    return ranks.peer(rank).is_seen_to_have_ended(ranks.self());
  };
  return {ranks.group().rank, {ranks.group().size, job_rank, has_ended}, window_size()};
}

}  // namespace

AgreementDriver::AgreementDriver(EventLoop& loop, const RankMap& ranks, AcceptorState& acceptor,
                                 Hooks hooks)
    : Handler(loop),
      ranks_(ranks),
      acceptor_(acceptor),
      hooks_(std::move(hooks)),
      agreement_(config_for(ranks), acceptor, *this) {}

std::vector<int> AgreementDriver::agree(EventLoop::Lock& lock, Patience patience) {
  agreement().enter(std::move(patience), Clock::now());
  wait(lock, Deadline::never(), [this] { return acceptor_.is_decided || agreement_.error(); });
  if (!acceptor_.is_decided) std::rethrow_exception(agreement_.error());
  if (acceptor_.accepted.members.back() >= ranks_.group().size)
    throw Error("the survivors' decision is damaged");
  return acceptor_.accepted.members;
}

void AgreementDriver::send(int rank, const AgreementRequest& request,
                           std::chrono::milliseconds timeout) {
  WireWriter writer;
  request.write(writer.put(Topic::agreement));
  attempts_.try_emplace(rank, loop(), query_target(ranks_, rank, writer, timeout),
                        [this] { wake(); });
}

void AgreementDriver::announce(const std::vector<int>& ranks, const Proposal& decision,
                               bool is_relayed) {
  WireWriter notice;
  decision.write(notice.put(Topic::decision).put(is_relayed));
  hooks_.notify(ranks, notice);
}

void AgreementDriver::announce(const std::vector<int>& ranks, const QuorumFailure& failure) {
  WireWriter notice;
  failure.write(notice.put(Topic::no_quorum));
  hooks_.notify(ranks, notice);
}

void AgreementDriver::announce_news(const std::vector<int>& ranks) {
  hooks_.notify(ranks, WireWriter().put(Topic::news));
}

// The outcome of one attempt may cancel others.
void AgreementDriver::advance() noexcept try {
  std::vector<int> finished;
  for (const auto& [rank, connector] : attempts_) {
    if (connector.is_done()) finished.push_back(rank);
  }
  for (const int rank : finished) {
    if (attempts_.contains(rank)) finish_attempt(rank);
  }
  agreement_.advance(Clock::now());
} catch (const std::exception&) {
  agreement_.fail(std::current_exception());
}

void AgreementDriver::finish_attempt(int rank) {
  Rpc::Reply reply = Rpc::Reply::of(rank, attempts_.extract(rank).mapped());
  QueryOutcome outcome = QueryOutcome::silent;
  AcceptorState state;
  if (reply.outcome == RpcOutcome::answered) {
    outcome = QueryOutcome::answered;
    state = AcceptorState::read(reply.body);
  } else if (reply.outcome == RpcOutcome::refused) {
    outcome = reply.has_silent_route ? QueryOutcome::partly_refused : QueryOutcome::refused;
  }
  agreement_.on_attempt(rank, outcome, state, Clock::now());
}

Deadline AgreementDriver::watch(std::vector<pollfd>& /*events*/) const {
  return Deadline::at(agreement_.next_timer());
}

}  // namespace gloo_rocm
