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

}  // namespace

void TaggedCollectives::add(CollectiveCall& call) {
  std::deque<CollectiveCall*> alone{&call};
  const auto [entry, is_new] = waiting_.try_emplace(call.tag, std::move(alone));
  if (!is_new) entry->second.push_back(&call);
  deadline_ = std::min(deadline_, Deadline::after(call.timeout));
  end_of_pause_ = Deadline::passed();
}

bool TaggedCollectives::advance() {
  if (!queue_.is_idle()) {
    const bool has_moved = queue_.advance();
    if (stage_ == Stage::running && queue_.is_idle())
      deadline_ = waiting_.empty() ? Deadline::never() : Deadline::after(most_urgent().timeout);
    return has_moved;
  }
  if (waiting_.empty() || (stage_ == Stage::pausing && !end_of_pause_.has_passed())) return false;
  stage_ == Stage::announcing ? count_calls()
  : stage_ == Stage::counting ? run_agreed()
                              : announce_tags();
  return true;
}

// Each negotiation continues after the previous negotiation's last tag, so every tag gets its turn.
void TaggedCollectives::announce_tags() {
  auto next = waiting_.upper_bound(tags_.back());
  for (std::uint64_t& tag : tags_) tag = next == waiting_.end() ? 0 : (next++)->first;
  stage_ = Stage::announcing;
  negotiate(Collective::broadcast, tags_);
}

void TaggedCollectives::count_calls() {
  std::ranges::transform(tags_, counts_.begin(), [this](std::uint64_t tag) {
    const auto entry = waiting_.find(tag);
    return entry == waiting_.end() ? 0 : entry->second.size();
  });
  stage_ = Stage::counting;
  negotiate(Collective::allreduce, counts_);
}

void TaggedCollectives::run_agreed() {
  stage_ = Stage::running;
  for (std::size_t i = 0; i < kTagsPerNegotiation; ++i) {
    if (counts_[i] == 0) continue;
    std::deque<CollectiveCall*>& calls = waiting_.at(tags_[i]);
    for (; counts_[i] > 0; --counts_[i], calls.pop_front()) queue_.add(*calls.front());
    if (calls.empty()) waiting_.erase(tags_[i]);
    pause_ = {};
  }
  if (!queue_.is_idle() || tags_.back() != 0) return;
  stage_ = Stage::pausing;
  end_of_pause_ = Deadline::never().at_most(pause_);
  pause_ = std::min(pause_ + kPauseStep, kLongestPause);
}

void TaggedCollectives::negotiate(Collective collective, std::span<std::uint64_t> numbers) {
  const Extent extent{reinterpret_cast<std::byte*>(numbers.data()), numbers.size_bytes()};
  negotiation_ = {};
  negotiation_.timeout = waiting_.begin()->second.front()->timeout;
  negotiation_.header.signature = {
      .collective = collective, .type = DataType::uint64, .form = Form::negotiation};
  negotiation_.traits = {collective, extent.bytes};
  negotiation_.reduction = ReduceOp::min;
  negotiation_.layout = {{extent}, {extent}};
  queue_.add(negotiation_);
}

// Only the first call with each tag is waiting for other ranks; later calls wait for that call.
const CollectiveCall& TaggedCollectives::most_urgent() const {
  const auto timeout_of = [](const auto& entry) { return entry.second.front()->timeout; };
  return *std::ranges::min_element(waiting_, {}, timeout_of)->second.front();
}

Deadline TaggedCollectives::watch(std::vector<pollfd>& events) {
  const Deadline due = queue_.watch(events);
  if (stage_ == Stage::running) return due;
  return std::min({due, deadline_, stage_ == Stage::pausing ? end_of_pause_ : Deadline::never()});
}

void TaggedCollectives::check_stall() {
  if (stage_ == Stage::running) return queue_.check_stall();
  if (!deadline_.has_passed()) return;
  const CollectiveCall& call = most_urgent();
  throw CallTimeout(concat("rank ", connections_.group().rank, " waited ", describe(call.timeout),
                           " for all ranks to start a collective with the tag ", call.tag),
                    distinct_ranks(awaited()), CallTimeout::Kind::other);
}

std::string TaggedCollectives::error_context() const {
  if (stage_ == Stage::running && !queue_.is_idle()) return queue_.error_context();
  const CollectiveCall& call = most_urgent();
  return concat(name_of(call.header.signature), " with the tag ", call.tag, " failed on rank ",
                connections_.group().rank);
}

void TaggedCollectives::fail_all(const std::exception_ptr& error) noexcept {
  queue_.fail_all(error);
  for (const auto& [tag, calls] : std::exchange(waiting_, {})) {
    for (CollectiveCall* call : calls) call->finish(error);
  }
}

}  // namespace gloo_rocm
