#include "gloo_rocm/engine/collectives.h"

#include <algorithm>

#include "gloo_rocm/core/backoff.h"
#include "gloo_rocm/core/tracing.h"
#include "support/log.h"
#include "support/remote_error.h"
#include "support/text.h"
#include "support/thread.h"

namespace gloo_rocm {

namespace {

// A stalled call is probed soon, and then at longer intervals.
constexpr std::chrono::milliseconds kFirstProbe{100};
constexpr std::chrono::milliseconds kLongestBetweenProbes{600};
constexpr std::chrono::seconds kNoteworthyStall{10};

}  // namespace

static_assert(kBucketBytes <= ScratchPool::kBytes &&
              kMaxLanes * kSocketRoundBytes <= ScratchPool::kBytes);

Collectives::Collectives(Mesh& mesh, Traffic traffic, std::atomic<Algorithm>& last_algorithm)
    : mesh_(mesh),
      is_tagged_(traffic == Traffic::tagged_collectives),
      pool_(per_process<ScratchPool>()),
      planner_(mesh, traffic),
      algorithm_(last_algorithm),
      vote_(mesh),
      rail_(mesh, traffic, *pool_) {}

void Collectives::take_up(CollectiveCall& call) {
  const Form form = call.header.signature.form;
  if (form != Form::start && form != Form::negotiation) sequence_ += 1 + call.refused_before;
  if (!is_tagged_) mesh_.journal().enter(call.header, sequence_);
  call.header.sequence = sequence_;
  current_ = &call;
  stage_ = Stage::arriving;
  has_moved_ = true;
  if (is_observed(mesh_.settings())) began_ = Clock::now();
}

bool Collectives::step() {
  const Stage before = stage_;
  if (stage_ == Stage::arriving && !repeat() && !arrive()) return false;
  if (stage_ == Stage::linking && !start_job()) return before != stage_;
  const bool has_moved = rail_.advance() || before != Stage::running;
  if (!are_side_rails_done() || !rail_.is_done()) return has_moved;
  end_job();
  return true;
}

// All are asked, since any may have failed.
bool Collectives::are_side_rails_done() const {
  bool are_done = true;
  for (const auto& side : side_rails_) are_done &= side->is_done();
  return are_done;
}

// A plain call on the host that is like the last one has the same job, but for its buffers.
bool Collectives::repeat() {
  const CollectiveCall& call = *current_;
  if (!is_repeatable_ || !call.header.is_like(shown_) || call.is_in_place != planner_.is_in_place())
    return false;
  ScheduledTask& task = rail_.task();
  task.layout = &call.layout;
  task.arithmetic.factor = call.reduction.factor().value_or(1);
  task.arithmetic.function = call.reduction.function();
  // end_job() has stored this number already, unless a call has been refused since.
  if (shown_.sequence != sequence_) shown_.sequence = sequence_;
  stage_ = Stage::running;
  rail_.begin(shown_, nullptr);
  return true;
}

bool Collectives::arrive() {
  if (!current_->are_buffers_ready()) return false;
  go_on_with(current_->traits.is_on_device ? vote_.begin(*current_) : nullptr);
  return true;
}

void Collectives::go_on_with(const Task* ballot) {
  is_voting_ = ballot != nullptr;
  is_voting_ ? begin_task(*ballot) : begin_work();
}

void Collectives::begin_work() {
  const CollectiveCall& call = *current_;
  const Group group = mesh_.group();
  if (call.traits.is_on_device) staging_ = vote_.take_workspaces();

  const Form form = call.header.signature.form;
  if (form != Form::fused && form != Form::replicas)
    return begin_task(brief_of(call), arithmetic_of(call, group.size), call.layout);
  if (form == Form::fused && staging_.empty()) bucket_ = pool_->lease();
  tasks_ =
      form == Form::replicas
          ? tasks_for_replicas(call, group)
          : tasks_for_fusion(call, group, staging_.empty() ? bucket_.get() : staging_[0]->bucket());
  next_task_ = 1;
  begin_task(tasks_[0]);
}

void Collectives::begin_task(const PlanKey& brief, const Arithmetic& arithmetic,
                             const Layout& layout) {
  PlanKey full = brief;
  if (brief.traits.is_on_device) {
    full.staging = vote_.outcome();
    full.most_rails = vote_.rails();
  }
  // A user's function is never called from two threads at once.
  if (arithmetic.function != nullptr || is_tagged_) full.most_rails = 1;
  planner_.consider(full, current_->timeout);
  ScheduledTask& task = rail_.task();
  task.layout = &layout;
  task.arithmetic = arithmetic;
  task.is_pairwise = brief.traits.is_pairwise();
  stage_ = Stage::linking;
  if (brief.kind == PlanKey::Kind::collective && !is_voting_ &&
      current_->header.signature.form < Form::start) {
    algorithm_.store(planner_.algorithm(), std::memory_order_relaxed);
  }
}

bool Collectives::start_job() {
  const std::span<const Schedule> schedules = planner_.schedules();
  if (schedules.empty()) return false;
  const int rails = static_cast<int>(schedules.size());
  stage_ = Stage::running;
  shown_ = current_->header;
  if (is_voting_ && shown_.signature.is_pairwise()) shown_ = shown_.with_share(0);
  is_repeatable_ =
      shown_.signature.form == Form::plain && shown_.signature.memory == Memory::host && rails == 1;
  while (std::ssize(side_rails_) + 1 < rails) {
    const int index = static_cast<int>(side_rails_.size()) + 1;
    side_rails_.push_back(std::make_unique<SideRail>(mesh_, index, *pool_));
  }
  ScheduledTask& task = rail_.task();
  for (int index = rails - 1; index >= 0; --index) {
    task.schedule = &schedules[index];
    task.tiling = planner_.tiling().on_rail(index, rails);
    // A rank with nothing but empty buffers is on no GPU in particular, and needs none.
    Workspace* staging = staging_.empty() ? nullptr : staging_[index].get();
    index == 0 ? rail_.begin(shown_, staging)
               : side_rails_[index - 1]->begin(task, shown_, staging);
  }
  return true;
}

void Collectives::end_job() {
  if (is_voting_) return go_on_with(vote_.after_ballot());
  if (next_task_ < tasks_.size()) return begin_task(tasks_[next_task_++]);
  std::exception_ptr error;
  if (Continuation* continuation = current_->continuation.get()) {
    if (const Task* task = continuation->next()) return begin_task(*task);
    error = continuation->conclude();
  }
  // A repeat would stall if it read its label just after storing its number there.
  ++shown_.sequence;
  if (!is_repeatable_) release();  // A plain call on the host holds nothing.
  if (!is_tagged_) mesh_.journal().leave();
  if (began_) observe(error);
  std::exchange(current_, nullptr)->finish(error);
  if (queue_.empty()) return;
  take_up(*queue_.front());
  queue_.pop_front();
}

void Collectives::observe(const std::exception_ptr& error) noexcept {
  record_call(mesh_, *std::exchange(began_, std::nullopt), error, /*may_overlap=*/is_tagged_,
              [&] { return std::pair(name_of(current_->header.signature), describe_current()); });
}

std::string Collectives::describe_current() const {
  return describe(current_->header) +
         (current_->tag == 0 ? "" : concat(" with the tag ", current_->tag));
}

void Collectives::release() noexcept {
  staging_.clear();
  bucket_.reset();
  tasks_.clear();
}

Deadline Collectives::watch(std::vector<pollfd>& events) {
  if (current_ == nullptr) return Deadline::never();
  for (const auto& side : side_rails_) has_moved_ |= side->take_progress();
  if (std::exchange(has_moved_, false)) {
    stalled_since_ = Clock::now();
    overdue_ = Deadline::after(current_->timeout);
    next_probe_ = Deadline::after(kFirstProbe);
    has_warned_ = false;
  }
  const Deadline due = std::min(overdue_, next_probe_);
  if (stage_ == Stage::linking) return due;
  const bool awaits_gpu = stage_ == Stage::arriving || rail_.watch(events);
  return awaits_gpu ? due.at_most(gpu_polling_interval(stalled_since_)) : due;
}

std::vector<int> Collectives::awaited() const {
  if (current_ == nullptr) return {};
  if (stage_ == Stage::linking) return planner_.missing_peers();
  Awaited ranks = rail_.awaited();
  for (const auto& side : side_rails_) side->name_awaited(ranks);
  return std::move(ranks.silent.empty() ? ranks.deaf : ranks.silent);
}

void Collectives::check_stall() {
  if (current_ == nullptr || has_moved_ || !std::min(overdue_, next_probe_).has_passed()) return;
  const std::vector<int> late = distinct_ranks(awaited());
  const auto waited = [&](std::chrono::milliseconds time) {
    const CallHeader& call = current_->header;
    return concat(
        "rank ", mesh_.group().rank, " waited ", describe(time),
        call.signature.form == Form::start ? " at the start" : concat(" in call #", call.sequence),
        " for ",
        late.empty()       ? kWaitsForGpu
        : late.size() == 1 ? mesh_.name(late.front())
                           : describe_ranks(late));
  };
  if (overdue_.has_passed())
    throw Overdue(waited(current_->timeout), late, /*in_collective=*/!is_tagged_);
  const Clock::duration stall = Clock::now() - stalled_since_;
  if (stall >= kNoteworthyStall && !std::exchange(has_warned_, true))
    log(LogLevel::warning, waited(kNoteworthyStall), ", and still does: ", describe_current());
  mesh_.probe();
  next_probe_ = Deadline::after(kLongestBetweenProbes).at_most(stall);
}

std::string Collectives::context() const {
  const auto [rank, size] = mesh_.group();
  if (current_->header.signature.form == Form::start) return could_not_start(rank, size);
  return concat(describe_current(), " failed on rank ", rank);
}

void Collectives::abandon() noexcept {
  side_rails_.clear();
  rail_.abandon();
  vote_.abandon();
  release();
}

void Collectives::fail_all(const std::exception_ptr& error) noexcept {
  if (current_ != nullptr) {
    if (current_->continuation) current_->continuation->abandon();
    if (began_) observe(error);
    std::exchange(current_, nullptr)->finish(error);
  }
  for (; !queue_.empty(); queue_.pop_front()) queue_.front()->finish(error);
}

}  // namespace gloo_rocm
