#include "gloo_rocm/status/survey.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/fault/protocol.h"
#include "gloo_rocm/status/findings.h"
#include "gloo_rocm/status/protocol.h"
#include "gloo_rocm/status/stragglers.h"
#include "support/hash.h"

namespace gloo_rocm {
namespace {

using State = RankStatus::State;

// A lost packet must not make a rank silent, so it gets further attempts, each with twice the time.
constexpr int kMostAttempts = 8;

}  // namespace

std::chrono::milliseconds checked_status_timeout(std::chrono::milliseconds timeout) {
  if (timeout.count() <= 0)
    throw InvalidArgument(concat("status: the timeout must be positive, not ", describe(timeout)));
  return std::min<std::chrono::milliseconds>(timeout, std::chrono::hours(1));
}

std::string job_id_of(const RankMap& ranks) {
  return fingerprint(ranks.token().id);
}

Survey::Survey(EventLoop& loop, Config config)
    : config_(std::move(config)),
      statuses_(config_.ranks.group().size),
      attempts_(statuses_.size()),
      rpc_(loop, ranks_to_ask(),
           {[this](int rank) { return next_attempt(rank); },
            [this](Rpc::Reply& reply) { return on_reply(reply), true; }, config_.on_done,
            Deadline::after(config_.timeout), Rpc::window_beside_calls()}) {
  take_report(config_.ranks.group().rank, std::move(config_.own));
}

std::vector<int> Survey::ranks_to_ask() {
  std::vector<int> ranks;
  for (const int rank : config_.ranks.group().others()) {
    if (config_.silent_processes.contains(config_.ranks.peer(rank).marker)) {
      statuses_[rank].state = State::silent;
    } else {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

Connector::Target Survey::next_attempt(int rank) {
  const auto first = std::min(timers::kQuery, config_.timeout / 2);
  return query_target(config_.ranks, rank, WireWriter().put(Topic::report),
                      first * (1 << attempts_[rank]++));
}

void Survey::on_reply(Rpc::Reply& reply) {
  if (reply.outcome == RpcOutcome::silent) {
    statuses_[reply.rank].state = State::silent;
    if (attempts_[reply.rank] < kMostAttempts) rpc_.call(reply.rank);
  } else if (reply.outcome == RpcOutcome::refused || !reply.body.get<bool>()) {
    statuses_[reply.rank].state = State::gone;
  } else {
    take_report(reply.rank, read_report(reply.body, config_.ranks.group().size));
  }
}

void Survey::take_report(int rank, RankReport report) {
  statuses_[rank] = std::move(report.status);
  waits_[rank] = std::move(report.recent);
}

std::set<std::uint64_t> Survey::silent_processes() const {
  std::set<std::uint64_t> markers = config_.silent_processes;
  for (int rank = 0; rank < std::ssize(statuses_); ++rank) {
    if (statuses_[rank].state == State::silent) markers.insert(config_.ranks.peer(rank).marker);
  }
  return markers;
}

GroupStatus Survey::take_status() {
  if (rpc_.error()) std::rethrow_exception(rpc_.error());
  const RankMap& ranks = config_.ranks;
  GroupStatus group{config_.job_name, job_id_of(ranks), ranks.title(), std::move(statuses_),
                    find_stragglers(waits_)};
  for (int rank = 0; rank < ranks.group().size; ++rank) {
    RankStatus& status = group.ranks[rank];
    status.host = ranks.peer(rank).host_name;
    status.pid = ranks.peer(rank).pid;
    status.global_rank = ranks.global_rank(rank);
  }
  group.findings = list_findings(group);
  return group;
}

}  // namespace gloo_rocm
