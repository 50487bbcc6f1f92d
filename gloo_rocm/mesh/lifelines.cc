#include "gloo_rocm/mesh/lifelines.h"

#include <sys/socket.h>

#include <algorithm>
#include <utility>

namespace gloo_rocm {
namespace {

// When a job ends, its ranks go at about the same time. This spares them looking for each other.
constexpr std::chrono::milliseconds kPauseAfterLoss{150};

// By then a rank that holds one to this one would have come back, or its own watcher have spoken.
constexpr std::chrono::milliseconds kLongestAbsence{600};

constexpr std::chrono::milliseconds kLongestWait{400};
constexpr std::chrono::milliseconds kLongestVisit{10'000};

}  // namespace

Lifelines::Lifelines(ServiceThread& thread, const Directory& job, Listener listener)
    : Errand(thread), job_(job), listener_(std::move(listener)) {}

// The first word confirms the route, and the next is the goodbye.
Lifelines::Lifeline::Fate Lifelines::Lifeline::listen() try {
  while (true) {
    char next = 0;
    const ssize_t result = ::recv(socket.get(), &next, 1, MSG_PEEK);
    if (result < 0 && is_transient(errno)) return Fate::open;
    if (result <= 0)
      return !is_confirmed ? Fate::abandoned : result < 0 ? Fate::broken : Fate::ended;
    if (!word.collect(socket.get())) return Fate::open;
    WireReader body = word.take();
    if (std::exchange(is_confirmed, true))
      return body.get<std::uint8_t>() == 0 ? Fate::left : Fate::left_as_voter;
  }
} catch (const ConnectionError&) {
  return Fate::abandoned;
}

void Lifelines::admit(int rank, Descriptor socket) {
  if (has_left_ || rank < 0 || rank >= job_.group().size) return;
  send_message(socket.get(), "", Deadline::passed());
  held_to_this_.push_back({rank, std::move(socket), /*is_confirmed=*/false});
  lost_.erase(rank);
  missing_.erase(rank);
  poke();
}

// One that is held stays open, or its other end would take this rank to have died.
void Lifelines::pass_over(const std::vector<int>& ranks) {
  passed_over_.insert(ranks.begin(), ranks.end());
  has_met_silence_ |= !ranks.empty();
  if (has_left_ || (held_ && !passed_over_.contains(held_->rank))) return;
  if (held_) held_to_this_.push_back(*std::exchange(held_, std::nullopt));
  visit_.reset();
  next_step_ = Deadline::passed();
  poke();
}

void Lifelines::await_one(ServiceThread::Lock& lock) {
  has_settled_.wait_for(lock, kLongestWait, [this] { return next_step_ == Deadline::never(); });
}

void Lifelines::say_goodbye() noexcept {
  const auto say_on = [this](const Lifeline& lifeline) {
    try {
      send_message(lifeline.socket.get(), std::string(1, listener_.has_voted() ? 1 : 0),
                   Deadline::passed());
    } catch (const std::exception&) {
      return;  // That rank has gone first.
    }
  };
  std::ranges::for_each(held_to_this_, say_on);
  if (held_) say_on(*held_);
  held_to_this_.clear();
  held_.reset();
  visit_.reset();
  missing_.clear();
  next_step_ = Deadline::never();
  has_left_ = true;
}

void Lifelines::note(int rank, Lifeline::Fate fate) {
  using enum Lifeline::Fate;
  if (fate == ended || fate == left) lost_.insert(rank);
  if (fate == left || fate == left_as_voter) passed_over_.insert(rank);
  if (fate == ended) missing_.emplace(rank, Deadline::after(kLongestAbsence));
}

void Lifelines::advance() noexcept try {
  held_to_this_.remove_if([this](Lifeline& lifeline) {
    const Lifeline::Fate fate = lifeline.listen();
    note(lifeline.rank, fate);
    return fate != Lifeline::Fate::open;
  });
  if (const auto fate = held_ ? held_->listen() : Lifeline::Fate::open;
      fate != Lifeline::Fate::open) {
    const int rank = std::exchange(held_, std::nullopt)->rank;
    note(rank, fate);
    if (fate == Lifeline::Fate::broken) missing_.emplace(rank, Deadline::never());
    next_step_ = Deadline::after(kPauseAfterLoss);
  }
  if (visit_ || next_step_.has_passed()) reach_out();
  std::erase_if(missing_, [this](const auto& entry) {
    const bool is_dead = entry.second.has_passed();
    if (is_dead) listener_.on_death(entry.first);
    return is_dead;
  });
} catch (const std::exception&) {
  // It lacks a descriptor or memory. Meanwhile the links still show a death.
  visit_.reset();
  missing_.clear();
  next_step_ = held_ ? Deadline::never() : Deadline::after(kLongestVisit);
}

void Lifelines::reach_out() {
  for (; distance_ < job_.group().size; visit_.reset(), ++distance_) {
    const int rank = job_.group().at(distance_);
    const bool is_missing = missing_.contains(rank);
    if (passed_over_.contains(rank) && !is_missing) continue;
    if (!visit_) {
      visit_.emplace(job_.routes_to(rank), job_.greeting(Purpose::lifeline, rank, {}));
      next_step_ = Deadline::after(is_missing ? 2 * kPauseAfterLoss : kLongestVisit);
    }
    try {
      if (Descriptor socket = visit_->pursue(Deadline::passed())) {
        held_ = {rank, std::move(socket), /*is_confirmed=*/true};
        lost_.erase(rank);
        missing_.erase(rank);
        break;
      }
      if (!next_step_.has_passed()) return;
    } catch (const ConnectionError&) {
      // No route is left.
    }
    has_met_silence_ |= !visit_->was_refused() && !visit_->was_dropped();
    if (is_missing && visit_->was_refused()) missing_.at(rank) = Deadline::passed();
  }
  if (!held_ && !has_met_silence_) listener_.on_last_gone();
  visit_.reset();
  next_step_ = Deadline::never();
  has_settled_.notify_all();
}

Deadline Lifelines::watch(std::vector<pollfd>& events) const {
  for (const Lifeline& lifeline : held_to_this_)
    events.push_back({lifeline.socket.get(), POLLIN, 0});
  if (held_) events.push_back({held_->socket.get(), POLLIN, 0});
  Deadline due = visit_ ? std::min(visit_->watch(events), next_step_) : next_step_;
  for (const auto& [rank, deadline] : missing_) due = std::min(due, deadline);
  return due;
}

}  // namespace gloo_rocm
