#include "gloo_rocm/fault/propagation.h"

#include <utility>

namespace gloo_rocm {

ErrorPropagation::ErrorPropagation(EventLoop& loop, Listener* listener, const RankMap& ranks,
                                   const FlightRecorder& recorder, std::function<void()> on_change)
    : Handler(loop),
      listener_(listener),
      ranks_(ranks),
      recorder_(recorder),
      on_change_(std::move(on_change)) {}

void ErrorPropagation::add_neighbour(int peer) {
  constexpr std::size_t kMostNeighboursTold = 32;
  if (neighbours_.size() < kMostNeighboursTold) neighbours_.insert(peer);
}

void ErrorPropagation::abort(const std::exception_ptr& cause) noexcept {
  fail(suspicion_ ? suspicion_ : cause);
  publish(first_);
}

void ErrorPropagation::abort_quietly(const std::exception_ptr& cause) {
  if (!suspicion_ && !has_failed()) suspect(cause);
  publish({has_failed() ? first_.cause : suspicion_});
}

// A peer that answers a query after closing its link has not died, so the message must not say so.
void ErrorPropagation::on_link_error(const LinkError& broken) {
  const int peer = broken.peer;
  suspect(std::make_exception_ptr(RemoteError::peer(peer, ranks_.name(peer), " ", broken.what())));
  if (!broken.is_closed) return;
  const auto on_reply = [this, peer](Rpc::Reply& reply) {
    if (reply.outcome == RpcOutcome::answered && reply.body.get<bool>()) {
      suspicion_ = std::make_exception_ptr(RemoteError::peer(peer, ranks_.name(peer),
                                                             " is alive, but its link to ",
                                                             ranks_.own_name(), " has been cut"));
    }
    return true;
  };
  query_of_suspect_.emplace(loop(), std::vector{peer},
                            query_rpc(ranks_, WireWriter().put(Topic::flight_record), on_reply));
}

void ErrorPropagation::suspect(const std::exception_ptr& cause) {
  suspicion_ = cause;
  suspicion_due_ = Deadline::after(timers::kNoticeGrace);
  wake();
}

// The suspect may have left because it has seen a death through another communicator.
void ErrorPropagation::advance() noexcept try {
  if (!suspicion_due_.has_passed()) return;
  suspicion_due_ = Deadline::never();
  query_of_suspect_.reset();
  if (RealClock::now() < end_of_blame_on_death_) throw ranks_.loss_of(health_.dead_ranks.front());
  fail(suspicion_);
} catch (const std::exception&) {
  fail(std::current_exception());
}

void ErrorPropagation::on_timeout(const CallTimeout& timeout) {
  if (has_failed()) return;
  suspicion_ = std::make_exception_ptr(RemoteError::timeout(timeout.what(), timeout.awaited));
  diagnose(recorder_.read(), timeout);
}

void ErrorPropagation::probe() noexcept try {
  if (diagnosis_ || has_failed()) return;
  FlightRecord status = recorder_.read();
  if ((status.is_in_call || status.stalled) && !status.awaited.empty())
    diagnose(std::move(status), std::nullopt);
} catch (const std::exception&) {
  return;  // The next probe may have the memory.
}

void ErrorPropagation::diagnose(FlightRecord status, std::optional<CallTimeout> timeout) {
  const std::optional<int> first_dead =
      health_.dead_ranks.empty() ? std::nullopt : std::optional(health_.dead_ranks.front());
  diagnosis_.emplace(loop(), ranks_, std::move(status), first_dead, std::move(timeout), [this] {
    try {
      diagnosis_->throw_finding();
      diagnosis_.reset();
    } catch (const std::exception&) {
      fail(std::current_exception());
    }
  });
}

void ErrorPropagation::on_notice(const RemoteError& error, std::uint32_t sequence) {
  adopt({std::make_exception_ptr(error), sequence});
}

void ErrorPropagation::on_peer_death(int job_rank) {
  const std::optional<int> rank = ranks_.rank_of(job_rank);
  if (!rank) return;
  health_.dead_ranks.push_back(*rank);
  health_.are_all_peers_gone |= std::ssize(health_.dead_ranks) == ranks_.group().size - 1;
  on_change_();
  if (health_.dead_ranks.size() > 1) return;
  end_of_blame_on_death_ = RealClock::now() + timers::kBlameOnDeath;
  if (!suspicion_) diagnosis_.reset();
  probe();
}

void ErrorPropagation::on_all_peers_gone() {
  if (ranks_.group().size == 1) return;
  health_.are_all_peers_gone = true;
  on_change_();
}

// Every rank passes the error on to a few others, since any number of ranks may have found it at
// once. It also tells its neighbours, which might otherwise see it leave and blame it. Rank 0 hears
// from each rank that has found an error and tells all ranks, which covers ranks that are stopped
// or have no route to each other.
void ErrorPropagation::adopt(FirstError error) noexcept {
  if (has_failed()) return;
  first_ = std::move(error);
  diagnosis_.reset();
  try {
    const Group group = ranks_.group();
    const RemoteError remote = as_remote();
    WireWriter body;
    remote.write(
        body.put(Topic::error).put(first_.sequence.value_or(recorder_.read().next_sequence())));
    std::set<int> told = neighbours_;
    for (const int rank : group.rank == 0 ? group.others() : ranks_at_powers_of_two(group))
      told.insert(rank);
    if (!remote.is_forwarded() && group.rank != 0) told.insert(0);
    const auto on_sent = [this] {
      spare_descriptors_.reset();
      publish(first_);
    };
    notice_.emplace(loop(), ranks_,
                    Notice::Config{{told.begin(), told.end()}, body.bytes(), true, on_sent});
    // This rank's own error may be that it has no descriptor left.
    if (listener_ != nullptr && remote.blames(group.rank))
      spare_descriptors_ = listener_->lend_spares();
  } catch (const std::exception&) {
    publish(first_);  // The others find out when this rank leaves.
  }
}

RemoteError ErrorPropagation::as_remote() const try {
  std::rethrow_exception(first_.cause);
} catch (const RemoteError& error) {
  return error;
} catch (const std::exception& error) {
  return RemoteError::peer(ranks_.group().rank, ranks_.own_name(), " failed: ", explain(error));
}

void ErrorPropagation::publish(FirstError error) noexcept {
  health_.error = std::move(error);
  on_change_();
  wake();
}

std::vector<int> ErrorPropagation::late_ranks() const {
  return has_failed() ? as_remote().late() : std::vector<int>();
}

void ErrorPropagation::flush(EventLoop::Lock& lock) {
  wait(lock, Deadline::never(), [this] { return !notice_ || notice_->is_sent(); });
}

}  // namespace gloo_rocm
