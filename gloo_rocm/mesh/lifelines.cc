#include "gloo_rocm/mesh/lifelines.h"

#include <algorithm>
#include <utility>

namespace gloo_rocm {
namespace {

// When a job ends, its ranks go at about the same time. This spares them looking for each other.
constexpr std::chrono::milliseconds kPauseAfterLoss{150};

constexpr std::chrono::milliseconds kLongestFirstWait{500};
constexpr std::chrono::milliseconds kLongestVisit{10'000};

}  // namespace

Lifelines::Lifelines(ServiceThread& thread, const Directory& job,
                     std::function<void(int rank)> on_death)
    : Errand(thread), job_(job), on_death_(std::move(on_death)) {}

// The first word confirms the route, and the next is the goodbye.
Lifelines::Lifeline::Fate Lifelines::Lifeline::listen() try {
  while (word.collect(socket.get())) {
    word.take();
    if (std::exchange(is_confirmed, true)) return Fate::left;
  }
  return Fate::open;
} catch (const ConnectionError&) {
  return is_confirmed ? Fate::lost : Fate::left;
}

void Lifelines::admit(int rank, Descriptor socket) {
  if (has_left_) return;
  send_message(socket.get(), "", Deadline::passed());
  held_to_this_.push_back({rank, std::move(socket), /*is_confirmed=*/false});
  lost_.erase(rank);
  poke();
}

void Lifelines::await_first(ServiceThread::Lock& lock) {
  has_tried_first_.wait_for(lock, kLongestFirstWait, [this] { return has_tried_; });
}

void Lifelines::say_goodbye() noexcept {
  const auto say_on = [](const Lifeline& lifeline) {
    try {
      send_message(lifeline.socket.get(), "", Deadline::passed());
    } catch (const std::exception&) {
      return;  // That rank has gone first.
    }
  };
  std::ranges::for_each(held_to_this_, say_on);
  if (held_) say_on(*held_);
  held_to_this_.clear();
  held_.reset();
  visit_.reset();
  next_step_ = Deadline::never();
  has_left_ = true;
}

void Lifelines::advance() noexcept try {
  held_to_this_.remove_if([this](Lifeline& lifeline) {
    const Lifeline::Fate fate = lifeline.listen();
    if (fate == Lifeline::Fate::lost) lost_.insert(lifeline.rank);
    return fate != Lifeline::Fate::open;
  });
  if (held_) {
    const Lifeline::Fate fate = held_->listen();
    if (fate == Lifeline::Fate::open) return;
    const int rank = std::exchange(held_, std::nullopt)->rank;
    next_step_ = Deadline::after(kPauseAfterLoss);
    fate == Lifeline::Fate::lost ? void(lost_.insert(rank)) : void(++distance_);
  }
  if (visit_ || next_step_.has_passed()) reach_out();
} catch (const std::exception&) {
  // It lacks a descriptor or memory. Meanwhile the links still show a death.
  visit_.reset();
  next_step_ = Deadline::after(kLongestVisit);
}

void Lifelines::reach_out() {
  for (; distance_ < job_.group().size; pass_over()) {
    const int rank = job_.group().at(distance_);
    if (!visit_) {
      visit_.emplace(job_.routes_to(rank), job_.greeting(Purpose::lifeline, rank, {}));
      next_step_ = Deadline::after(lost_.contains(rank) ? 2 * kPauseAfterLoss : kLongestVisit);
    }
    try {
      if (Descriptor socket = visit_->pursue(Deadline::passed())) {
        held_ = {rank, std::move(socket), /*is_confirmed=*/true};
        lost_.erase(rank);
        break;
      }
      if (!next_step_.has_passed()) return;
    } catch (const ConnectionError&) {
      // No route is left.
    }
    if (visit_->was_refused() && lost_.contains(rank)) on_death_(rank);
  }
  visit_.reset();
  next_step_ = Deadline::never();
  has_tried_ = true;
  has_tried_first_.notify_all();
}

void Lifelines::pass_over() {
  visit_.reset();
  ++distance_;
}

Deadline Lifelines::watch(std::vector<pollfd>& events) const {
  for (const Lifeline& lifeline : held_to_this_)
    events.push_back({lifeline.socket.get(), POLLIN, 0});
  if (held_) events.push_back({held_->socket.get(), POLLIN, 0});
  return visit_ ? std::min(visit_->watch(events), next_step_) : next_step_;
}

}  // namespace gloo_rocm
