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
  waiting_[call.tag].calls.push_back(call);
  deadline_ = std::min(deadline_, Deadline::after(call.timeout));
  end_of_pause_ = Deadline::passed();
}

void TaggedCollectives::queue_offer(std::uint64_t tag, const CollectiveCall& first) {
  unoffered_.push_back(tag);
  ++timeouts_[first.timeout];
}

bool TaggedCollectives::advance() {
  if (stage_ == Stage::proposing) return advance_proposal();
  if (!queue_.is_idle()) {
    if (!queue_.advance()) return false;
    end_search();
    if (stage_ == Stage::running && queue_.is_idle())
      deadline_ = waiting_.empty() ? Deadline::never() : Deadline::after(least_timeout());
    return true;
  }
  if (waiting_.empty() || (stage_ == Stage::pausing && !end_of_pause_.has_passed())) return false;
  if (stage_ == Stage::gathering) return decide(), true;
  if (stage_ == Stage::deciding) return run_agreed(), true;
  if (decision_.has_offers_left != 0 || connections_.group().size > kLargestProposingGroup)
    return gather_offers(), true;
  stage_ = Stage::proposing;
  proposal_.begin(waiting_.at(unoffered_.front()).calls.front());
  advance_proposal();
  return true;
}

bool TaggedCollectives::advance_proposal() {
  const Progress progress = proposal_.advance();
  if (progress != Progress::done) return progress == Progress::some;
  end_search();
  if (queue_.is_idle()) return gather_offers(), true;
  stage_ = Stage::running;
  const std::uint64_t tag = unoffered_.front();
  unoffered_.pop_front();
  remove_agreed(tag, 1, [](CollectiveCall& /*is_queued_already*/) {});
  return true;
}

// Passes the first `count` calls with this tag to `take`.
template <class Take>
void TaggedCollectives::remove_agreed(std::uint64_t tag, std::uint64_t count, Take take) {
  const auto entry = waiting_.find(tag);
  IntrusiveList<CollectiveCall>& calls = entry->second.calls;
  entry->second.end_of_offer = Deadline::never();
  const auto timeout = timeouts_.find(calls.front().timeout);
  if (--timeout->second == 0) timeouts_.erase(timeout);
  for (; count > 0 && !calls.empty(); --count) take(calls.pop_front());
  calls.empty() ? void(waiting_.erase(entry)) : queue_offer(tag, calls.front());
  pause_ = {};
}

void TaggedCollectives::end_search() {
  next_search_.reset();
  search_.reset();
}

void TaggedCollectives::gather_offers() {
  own_offers_ = {};
  for (Offer& offer : own_offers_) {
    if (unoffered_.empty()) break;
    Waiting& waiting = waiting_.at(unoffered_.front());
    offer = {unoffered_.front(), waiting.calls.size()};
    waiting.end_of_offer = Deadline::after(waiting.calls.front().timeout);
    first_end_of_offer_ = std::min(first_end_of_offer_, waiting.end_of_offer);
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
  for (std::size_t rank = 0; rank < all_offers_.size(); ++rank) {
    for (const auto& [tag, calls] : all_offers_[rank]) {
      if (tag == 0) break;
      const auto entry = tallies_.try_emplace(tag).first;
      Tally& tally = entry->second;
      tally.has_offered.resize(all_offers_.size());
      tally.has_offered[rank] = true;
      tally.calls = std::min(tally.calls, calls);
      if (++tally.ranks < connections_.group().size) continue;
      agreed_.push_back({tag, tally.calls});
      tallies_.erase(entry);
    }
    if (all_offers_[rank].back().tag != 0) decision_.may_have_more = 1;
  }
  if (agreed_.size() > kTagsPerNegotiation) decision_.may_have_more = 1;
  if (decision_.may_have_more == 0) list_absences();
  for (Offer& offer : decision_.agreed) {
    if (agreed_.empty()) break;
    offer = agreed_.front();
    agreed_.pop_front();
  }
  decision_.has_offers_left = tallies_.empty() ? decision_.may_have_more : 1;
  stage_ = Stage::deciding;
  negotiate(Collective::broadcast, {{bytes_of(decision_)}, {bytes_of(decision_)}});
}

void TaggedCollectives::list_absences() {
  auto next = tallies_.begin();
  for (Absence& absence : decision_.absences) {
    if (next == tallies_.end()) return;
    const auto& [tag, tally] = *next++;
    const auto& offered = tally.has_offered;
    absence = {tag,
               static_cast<std::uint64_t>(std::ranges::find(offered, false) - offered.begin())};
  }
}

void TaggedCollectives::run_agreed() {
  stage_ = Stage::running;
  absences_ = decision_.absences;
  time_of_absences_ = Clock::now();
  for (const auto& [tag, count] : decision_.agreed) {
    if (tag == 0) break;
    if (!waiting_.contains(tag)) throw LinkError(0, "sent a damaged message");
    remove_agreed(tag, count, [this](CollectiveCall& call) { queue_.add(call); });
  }
  if (decision_.may_have_more == 0 && first_end_of_offer_.has_passed()) check_offers();
  if (!queue_.is_idle()) return;
  stage_ = Stage::pausing;
  if (decision_.may_have_more != 0) pause_ = {};
  end_of_pause_ = Deadline::never().at_most(pause_);
  pause_ = std::min(pause_ + kPauseStep, kLongestPause);
}

// All ranks have just offered all their tags, so a tag that is left is missing on some rank.
void TaggedCollectives::check_offers() {
  first_end_of_offer_ = Deadline::never();
  for (const auto& [tag, waiting] : waiting_) {
    if (waiting.end_of_offer.has_passed()) time_out(waiting.calls.front());
    first_end_of_offer_ = std::min(first_end_of_offer_, waiting.end_of_offer);
  }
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
    return std::pair(entry.second.calls.front().timeout, entry.first);
  };
  return std::ranges::min_element(waiting_, {}, urgency)->second.calls.front();
}

// Only a running call has the queue's timers. Those of a negotiation would never be checked.
Deadline TaggedCollectives::watch(std::vector<pollfd>& events) {
  const Deadline due = queue_.watch(events);
  if (stage_ == Stage::running) return due;
  if (stage_ == Stage::pausing) return std::min(deadline_, end_of_pause_);
  if (stage_ == Stage::proposing) proposal_.watch(events);
  if (!next_search_) next_search_ = Deadline::after(RankSearch::kBeforeFirst);
  return std::min(deadline_, *next_search_);
}

void TaggedCollectives::check_stall() {
  if (stage_ == Stage::running) return queue_.check_stall();
  look_for_leaving_rank();
  if (deadline_.has_passed()) time_out(most_urgent());
}

void TaggedCollectives::time_out(const CollectiveCall& call) {
  timed_out_ = &call;
  std::string cause = concat("rank ", connections_.group().rank, " waited ", describe(call.timeout),
                             " for all ranks to start a collective with the tag ", call.tag);
  std::vector<int> late = distinct_ranks(awaited());
  // If the negotiation has stalled, a rank that was absent may have started the call since.
  const bool is_recent = Clock::now() - time_of_absences_ < call.timeout / 2;
  const auto* absence = std::ranges::find(absences_, call.tag, &Absence::tag);
  if (is_recent && absence != absences_.end() &&
      std::cmp_less(absence->rank, connections_.group().size)) {
    late = {static_cast<int>(absence->rank)};
    cause += concat(", and ", connections_.name(late.front()), " has started only other tags");
  } else if (stage_ == Stage::proposing && !late.empty()) {
    cause += concat(", and ", describe_ranks(late), late.size() == 1 ? " has" : " have", " not");
  }
  throw CallTimeout(cause, std::move(late), CallTimeout::Kind::other);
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

// While negotiations go on without a call in common, the wait is for the ranks that lack this
// rank's.
Wait TaggedCollectives::wait() const {
  constexpr std::chrono::milliseconds kStalledNegotiation{100};
  if (stage_ == Stage::running) return queue_.wait();
  Wait wait{queue_.next_to_end()};
  if (Clock::now() - time_of_absences_ < kStalledNegotiation) {
    for (const auto& [tag, rank] : absences_) {
      const Group group = connections_.group();
      if (waiting_.contains(tag) && std::cmp_less(rank, group.size) &&
          std::cmp_not_equal(rank, group.rank))
        wait.ranks.push_back(static_cast<int>(rank));
    }
  }
  if (wait.ranks.empty()) wait.ranks = awaited();
  return wait;
}

// Until the ranks have agreed, any of the waiting calls may be the next.
std::string TaggedCollectives::describe_current() const {
  if (stage_ == Stage::running && !queue_.is_idle()) return queue_.describe_current();
  const auto& [tag, waiting] = *waiting_.begin();
  return concat(name_of(waiting.calls.front().header.signature), " with the tag ", tag);
}

std::string TaggedCollectives::error_context() const {
  if (timed_out_ == nullptr && stage_ == Stage::running && !queue_.is_idle())
    return queue_.error_context();
  const CollectiveCall& call = timed_out_ != nullptr ? *timed_out_ : most_urgent();
  return concat(name_of(call.header.signature), " with the tag ", call.tag, " failed on rank ",
                connections_.group().rank);
}

void TaggedCollectives::fail_all(const std::exception_ptr& error) noexcept {
  queue_.fail_all(error);
  search_.reset();
  for (auto& [tag, waiting] : std::exchange(waiting_, {})) {
    while (!waiting.calls.empty()) waiting.calls.pop_front().finish(error);
  }
}

}  // namespace gloo_rocm
