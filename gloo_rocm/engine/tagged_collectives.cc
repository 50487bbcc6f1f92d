#include "gloo_rocm/engine/tagged_collectives.h"

#include <algorithm>

#include "support/remote_error.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// If the ranks have no call in common, the missing call may yet be started on any rank. So they all
// negotiate again, after a pause that grows.
constexpr std::chrono::microseconds kPauseStep{50};
constexpr std::chrono::microseconds kLongestPause{5000};

template <class Plain>
Extent bytes_of(Plain& object) {
  return {reinterpret_cast<std::byte*>(&object), sizeof object};
}

}  // namespace

void TaggedCollectives::add(CollectiveCall& call) {
  if (!waiting_.contains(call.tag)) queue_offer(call.tag, call);
  waiting_[call.tag].push_back(call);
  deadline_ = std::min(deadline_, Deadline::after(call.timeout));
  end_of_pause_ = Deadline::passed();
}

void TaggedCollectives::queue_offer(std::uint64_t tag, const CollectiveCall& first) {
  unoffered_.push_back(tag);
  ++timeouts_[first.timeout];
}

bool TaggedCollectives::advance() {
  if (!queue_.is_idle()) {
    if (!queue_.advance()) return false;
    next_search_.reset();
    search_.reset();
    if (stage_ == Stage::running && queue_.is_idle())
      deadline_ = waiting_.empty() ? Deadline::never() : Deadline::after(least_timeout());
    return true;
  }
  if (waiting_.empty() || (stage_ == Stage::pausing && !end_of_pause_.has_passed())) return false;
  stage_ == Stage::gathering  ? decide()
  : stage_ == Stage::deciding ? run_agreed()
                              : gather_offers();
  return true;
}

void TaggedCollectives::gather_offers() {
  own_offers_ = {};
  for (Offer& offer : own_offers_) {
    if (unoffered_.empty()) break;
    offer = {unoffered_.front(), waiting_.at(unoffered_.front()).size()};
    unoffered_.pop_front();
  }
  Layout layout{.input = {bytes_of(own_offers_)}, .output = {}, .has_shares = true};
  if (connections_.group().rank == 0) {
    all_offers_.resize(connections_.group().size);
    layout.output = {bytes_of(all_offers_.front()), sizeof(Offers)};
  }
  stage_ = Stage::gathering;
  negotiate(Collective::gather, layout);
}

void TaggedCollectives::decide() {
  decision_ = {};
  for (const Offers& offers : all_offers_) {
    for (const auto& [tag, calls] : offers) {
      if (tag == 0) break;
      const auto entry = tallies_.try_emplace(tag).first;
      Tally& tally = entry->second;
      tally.calls = std::min(tally.calls, calls);
      if (++tally.ranks < connections_.group().size) continue;
      agreed_.push_back({tag, tally.calls});
      tallies_.erase(entry);
    }
    if (offers.back().tag != 0) decision_.may_have_more = 1;
  }
  for (Offer& offer : decision_.agreed) {
    if (agreed_.empty()) break;
    offer = agreed_.front();
    agreed_.pop_front();
  }
  stage_ = Stage::deciding;
  negotiate(Collective::broadcast, {{bytes_of(decision_)}, {bytes_of(decision_)}});
}

void TaggedCollectives::run_agreed() {
  stage_ = Stage::running;
  for (auto [tag, count] : decision_.agreed) {
    if (tag == 0) break;
    IntrusiveList<CollectiveCall>& calls = waiting_.at(tag);
    if (--timeouts_[calls.front().timeout] == 0) timeouts_.erase(calls.front().timeout);
    for (; count > 0 && !calls.empty(); --count) queue_.add(calls.pop_front());
    calls.empty() ? void(waiting_.erase(tag)) : queue_offer(tag, calls.front());
    pause_ = {};
  }
  if (!queue_.is_idle()) return;
  stage_ = Stage::pausing;
  if (decision_.may_have_more != 0) pause_ = {};
  end_of_pause_ = Deadline::never().at_most(pause_);
  pause_ = std::min(pause_ + kPauseStep, kLongestPause);
}

void TaggedCollectives::negotiate(Collective collective, const Layout& layout) {
  negotiation_ = {};
  negotiation_.timeout = least_timeout();
  negotiation_.header.signature = {
      .collective = collective, .type = DataType::uint64, .form = Form::negotiation};
  negotiation_.traits = {collective, layout.input.first.bytes};
  negotiation_.layout = layout;
  queue_.add(negotiation_);
}

const CollectiveCall& TaggedCollectives::most_urgent() const {
  const auto urgency = [](const auto& entry) {
    return std::pair(entry.second.front().timeout, entry.first);
  };
  return std::ranges::min_element(waiting_, {}, urgency)->second.front();
}

Deadline TaggedCollectives::watch(std::vector<pollfd>& events) {
  const Deadline due = queue_.watch(events);
  if (stage_ == Stage::running) return due;
  if (stage_ == Stage::pausing) return std::min({due, deadline_, end_of_pause_});
  if (!next_search_) next_search_ = Deadline::after(RankSearch::kBeforeFirst);
  return std::min({due, deadline_, *next_search_});
}

void TaggedCollectives::check_stall() {
  if (stage_ == Stage::running) return queue_.check_stall();
  look_for_leaving_rank();
  if (!deadline_.has_passed()) return;
  const CollectiveCall& call = most_urgent();
  throw CallTimeout(concat("rank ", connections_.group().rank, " waited ", describe(call.timeout),
                           " for all ranks to start a collective with the tag ", call.tag),
                    distinct_ranks(awaited()), CallTimeout::Kind::other);
}

// Such a rank keeps its links open, but never joins the negotiation.
void TaggedCollectives::look_for_leaving_rank() {
  if (const std::optional<int> rank = search_ ? search_->found() : std::nullopt)
    throw leaving_of(connections_.ranks(), *rank);
  if (!next_search_ || !next_search_->has_passed()) return;
  next_search_ = Deadline::after(RankSearch::kBetween);
  std::vector<int> ranks = distinct_ranks(awaited());
  if (ranks.empty() || (search_ && !search_->has_ended())) return;
  search_.emplace(connections_, std::move(ranks),
                  std::initializer_list{RankSearch::Answer::leaving});
}

std::string TaggedCollectives::error_context() const {
  if (stage_ == Stage::running && !queue_.is_idle()) return queue_.error_context();
  const CollectiveCall& call = most_urgent();
  return concat(name_of(call.header.signature), " with the tag ", call.tag, " failed on rank ",
                connections_.group().rank);
}

void TaggedCollectives::fail_all(const std::exception_ptr& error) noexcept {
  queue_.fail_all(error);
  search_.reset();
  for (auto& [tag, calls] : std::exchange(waiting_, {})) {
    while (!calls.empty()) calls.pop_front().finish(error);
  }
}

}  // namespace gloo_rocm
