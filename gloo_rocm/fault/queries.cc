#include "gloo_rocm/fault/queries.h"

#include <algorithm>

#include "gloo_rocm/fault/timers.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;

// Even with the shortest timeout, a rank gets this many attempts.
constexpr int kFewestAttempts = 3;

milliseconds doubled(milliseconds first, int times, int most_times) {
  return first * (1 << std::min(times, most_times));
}

}  // namespace

void Queries::ask(int rank, Time start, milliseconds silence) {
  const auto [entry, is_new] = queries_.try_emplace(rank, Query{silence});
  Query& query = entry->second;
  if (is_new || (query.due && start < *query.due)) schedule(rank, query, start);
}

void Queries::schedule(int rank, Query& query, Time due) {
  if (query.due) waiting_.erase({*query.due, rank});
  waiting_.emplace(query.due.emplace(due), rank);
}

std::optional<QueryOutcome> Queries::on_attempt(int rank, QueryOutcome outcome, Time now) {
  using enum QueryOutcome;
  Query& query = queries_.at(rank);
  const bool has_had_enough = query.attempts >= kFewestAttempts;
  if (outcome == partly_refused && has_had_enough) outcome = refused;
  if (outcome == answered || outcome == refused || (has_had_enough && now >= query.end)) {
    queries_.erase(rank);
    return outcome;
  }
  // An attempt can fail at once, as when a dying process resets it.
  schedule(rank, query, now + doubled(milliseconds(2), query.attempts, 9));
  return std::nullopt;
}

void Queries::clear() {
  for (const auto& [rank, query] : queries_) {
    if (!query.due) owner_.cancel(rank);
  }
  queries_.clear();
  waiting_.clear();
}

bool Queries::have_all_missed() const {
  return std::ranges::all_of(queries_, [](const auto& entry) {
    return entry.second.attempts > (entry.second.due ? 0 : 1);
  });
}

void Queries::advance(Time now) {
  while (next_timer() <= now) {
    const int rank = waiting_.extract(waiting_.begin()).value().second;
    Query& query = queries_.at(rank);
    query.due.reset();
    if (query.attempts == 0) query.end = now + query.silence;
    milliseconds timeout = doubled(timers::kQuery, query.attempts, kFewestAttempts);
    if (++query.attempts > kFewestAttempts)
      timeout =
          std::clamp(std::chrono::ceil<milliseconds>(query.end - now), timers::kQuery, timeout);
    owner_.send(rank, timeout);
  }
}

Queries::Time Queries::next_timer() const {
  const bool has_room = queries_.size() - waiting_.size() < window_;
  return has_room && !waiting_.empty() ? waiting_.begin()->first : Time::max();
}

}  // namespace gloo_rocm
