#include "gloo_rocm/fault/detector.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/fault/timers.h"

namespace gloo_rocm {

void FailureDetector::on_connected(int rank, Direction direction) {
  losses_.erase(rank);
  suspects_.erase(rank);
  if (direction == Direction::incoming) return;
  is_connecting_ = false;
  is_monitoring_ = true;
}

void FailureDetector::on_connect_failed(ConnectFailure failure, Time now) {
  has_met_silence_ |= failure == ConnectFailure::silent;
  const auto suspect = suspects_.find(job_.at(distance_++));
  if (suspect != suspects_.end() && failure == ConnectFailure::refused) suspect->second = now;
  is_connecting_ = false;
  next_connect_ = now;
}

void FailureDetector::on_closed(int rank, Direction direction, Closure closure, Votes votes,
                                Time now) {
  if (closure != Closure::reset) losses_[rank] = {closure == Closure::goodbye, std::move(votes)};
  if (closure == Closure::goodbye) skipped_.insert(rank);
  if (closure == Closure::closed) suspects_.emplace(rank, now + timers::kReconnectGrace);
  if (direction == Direction::incoming) return;
  // After a reset, the peer counts as dead only if it also refuses the next connection.
  if (closure == Closure::reset) suspects_.emplace(rank, Time::max());
  is_monitoring_ = false;
  next_connect_ = now + timers::kBeforeReconnect;
}

void FailureDetector::on_own_error(Time now) {
  suspects_.clear();
  is_connecting_ = false;
  next_connect_ = is_monitoring_ ? Time::max() : now + timers::kConnectToMonitor;
}

bool FailureDetector::skip(const std::vector<int>& ranks, Time now) {
  skipped_.insert(ranks.begin(), ranks.end());
  has_met_silence_ |= !ranks.empty();
  if ((is_monitoring_ || is_connecting_) && !skipped_.contains(job_.at(distance_))) return false;
  is_connecting_ = false;
  next_connect_ = now;
  return std::exchange(is_monitoring_, false);
}

void FailureDetector::advance(Time now) {
  std::erase_if(suspects_, [&](const auto& suspect) {
    if (suspect.second <= now) owner_.on_death(suspect.first);
    return suspect.second <= now;
  });
  if (next_connect_ <= now) connect_to_next();
}

void FailureDetector::connect_to_next() {
  next_connect_ = Time::max();
  for (; distance_ < job_.size; ++distance_) {
    const int rank = job_.at(distance_);
    const bool is_suspect = suspects_.contains(rank);
    if (skipped_.contains(rank) && !is_suspect) continue;
    is_connecting_ = true;
    return owner_.connect(rank, is_suspect ? timers::kConnectToSuspect : timers::kConnectToMonitor);
  }
  if (!has_met_silence_) owner_.on_all_peers_gone();
}

FailureDetector::Time FailureDetector::next_timer() const {
  Time next = next_connect_;
  for (const auto& [rank, due] : suspects_) next = std::min(next, due);
  return next;
}

// A rank that has voted and then left in good order may have finished the job in a group that this
// rank does not know of.
std::vector<int> FailureDetector::lost(std::uint64_t agreement) const {
  std::vector<int> ranks;
  for (const auto& [rank, loss] : losses_) {
    if (!loss.has_said_goodbye || !loss.may_have_voted(agreement)) ranks.push_back(rank);
  }
  return ranks;
}

std::vector<int> FailureDetector::lost_without_vote(std::uint64_t agreement) const {
  std::vector<int> ranks;
  for (const auto& [rank, loss] : losses_) {
    if (!loss.may_have_voted(agreement)) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace gloo_rocm
