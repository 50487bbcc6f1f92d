#include "gloo_rocm/engine/collectives.h"

#include <algorithm>

#include "gloo_rocm/engine/observation.h"
#include "gloo_rocm/engine/patience.h"
#include "rendezvous/failure.h"
#include "support/log.h"
#include "support/text.h"
#include "support/thread.h"

namespace gloo_rocm {

namespace {

// A stalled call is probed soon, and then at longer intervals.
constexpr std::chrono::milliseconds kFirstProbe{100};
constexpr std::chrono::milliseconds kLongestBetweenProbes{600};
constexpr std::chrono::seconds kNoteworthyStall{10};

}  // namespace

static_assert(kBucketBytes <= ScratchPool::kBytes && 2 * kSocketRoundBytes <= ScratchPool::kBytes);

Collectives::Collectives(Mesh& mesh)
    : mesh_(mesh), pool_(per_process<ScratchPool>()), planner_(mesh), vote_(mesh), host_(*pool_) {}

void Collectives::take_up(CollectiveCall& call) {
  if (call.call.signature.form != Form::start) sequence_ += 1 + call.refused_before;
  mesh_.journal().enter(call.call, sequence_);
  call.call.sequence = sequence_;
  current_ = &call;
  stage_ = Stage::arriving;
  has_moved_ = true;
  if (is_observed(mesh_.settings())) began_ = Clock::now();
}

bool Collectives::advance() {
  if (current_ == nullptr) return false;
  try {
    if (!step()) return false;
  } catch (const WrongLabel& error) {
    const Label expected = with_executor([](const auto& executor) { return executor.label(); });
    throw Failure(Failure::Kind::mismatch,
                  describe_disagreement(mesh_.name(mesh_.group().rank), Call::of(expected),
                                        mesh_.name(error.peer), Call::of(error.label)));
  }
  return has_moved_ = true;
}

bool Collectives::step() {
  const Stage before = stage_;
  if (stage_ == Stage::arriving && !repeat() && !arrive()) return false;
  if (stage_ == Stage::linking && !start_job()) return before != stage_;
  const Progress progress = is_on_device_ ? device_executor_.advance() : host_executor_.advance();
  // Waking costs a fence, which would add to the latency of a job of one step.
  if (progress == Progress::done || job_.tiling.lanes() > 1) wake_peers();
  if (progress == Progress::done) end_job();
  return progress != Progress::none || before != Stage::running;
}

// A plain call on the host that is like the last one has the same job, but for its buffers.
bool Collectives::repeat() {
  const CollectiveCall& call = *current_;
  if (!is_repeatable_ || !call.call.is_like(shown_) || call.is_in_place != planner_.is_in_place())
    return false;
  job_.layout = &call.layout;
  job_.arithmetic.scaling.factor = call.reduction.factor().value_or(1);
  job_.arithmetic.function = call.reduction.function();
  shown_.sequence = sequence_;
  stage_ = Stage::running;
  host_executor_.begin(job_, shown_, host_);
  return true;
}

bool Collectives::arrive() {
  if (!current_->are_buffers_ready()) return false;
  go_on_with(current_->request.is_on_device ? vote_.begin(*current_) : nullptr);
  return true;
}

void Collectives::go_on_with(const Task* ballot) {
  is_voting_ = ballot != nullptr;
  is_voting_ ? begin_task(ballot->brief, ballot->arithmetic, ballot->layout) : begin_work();
}

void Collectives::begin_work() {
  const CollectiveCall& call = *current_;
  const Group group = mesh_.group();
  if (call.request.is_on_device) staging_ = vote_.take_workspace();

  const Form form = call.call.signature.form;
  if (form != Form::fused && form != Form::replicas)
    return begin_task(brief_of(call), arithmetic_of(call, group.size), call.layout);
  if (form == Form::fused && !staging_) bucket_ = pool_->lease();
  tasks_ = form == Form::replicas
               ? tasks_for_replicas(call, group)
               : tasks_for_fusion(call, group, staging_ ? staging_->bucket() : bucket_.get());
  next_task_ = 1;
  begin_task(tasks_[0].brief, tasks_[0].arithmetic, tasks_[0].layout);
}

void Collectives::begin_task(const Brief& brief, const Arithmetic& arithmetic,
                             const Layout& layout) {
  Brief full = brief;
  if (brief.request.is_on_device) full.staging = vote_.outcome();
  planner_.consider(full, current_->timeout);
  job_.layout = &layout;
  job_.arithmetic = arithmetic;
  job_.is_pairwise = brief.request.is_pairwise();
  stage_ = Stage::linking;
  if (brief.kind == Brief::Kind::collective && !is_voting_ &&
      current_->call.signature.form < Form::start) {
    algorithm_.store(planner_.algorithm(), std::memory_order_relaxed);
  }
}

bool Collectives::start_job() {
  job_.schedule = planner_.schedule();
  if (job_.schedule == nullptr) return false;
  job_.tiling = planner_.tiling();
  // A rank with nothing but empty buffers is on no GPU in particular, and needs none.
  is_on_device_ = staging_ != nullptr;
  stage_ = Stage::running;
  shown_ = current_->call;
  if (is_voting_ && shown_.signature.is_pairwise()) shown_ = shown_.with_share(0);
  is_repeatable_ = shown_.signature.form == Form::plain && shown_.signature.memory == Memory::host;
  if (is_on_device_) {
    device_executor_.begin(job_, shown_, *staging_);
  } else {
    host_executor_.begin(job_, shown_, host_);
  }
  return true;
}

void Collectives::end_job() {
  if (is_voting_) return go_on_with(vote_.after_ballot());
  if (next_task_ < tasks_.size()) {
    const Task& task = tasks_[next_task_++];
    return begin_task(task.brief, task.arithmetic, task.layout);
  }
  release();
  mesh_.journal().leave();
  if (began_) observe(nullptr);
  std::exchange(current_, nullptr)->finish();
  if (queue_.empty()) return;
  take_up(*queue_.front());
  queue_.pop_front();
}

void Collectives::observe(const std::exception_ptr& error) noexcept {
  const Call& call = current_->call;
  record_call(mesh_, *std::exchange(began_, std::nullopt), error, /*may_overlap=*/false,
              [&] { return std::pair(name_of(call.signature), describe(call)); });
}

void Collectives::release() noexcept {
  staging_.reset();
  bucket_.reset();
  tasks_.clear();
}

Deadline Collectives::watch(std::vector<pollfd>& events) {
  if (current_ == nullptr) return Deadline::never();
  if (std::exchange(has_moved_, false)) {
    stalled_since_ = Clock::now();
    overdue_ = Deadline::after(current_->timeout);
    next_probe_ = Deadline::after(kFirstProbe);
    has_warned_ = false;
  }
  const Deadline due = std::min(overdue_, next_probe_);
  if (stage_ == Stage::linking) return due;
  const bool awaits_gpu =
      stage_ == Stage::arriving || with_executor([&](const auto& executor) {
        executor.for_each_pending(
            [&](const Schedule::Send& send) { send.links->watch_send(send.peers, events); },
            [&](const Schedule::Receive& receive) {
              receive.links->watch_receive(receive.peer, events);
            });
        return executor.awaits_workspace();
      });
  return awaits_gpu ? due.at_most(gpu_polling_interval(stalled_since_)) : due;
}

void Collectives::unwatch(std::span<const pollfd> events) const {
  for (Links* links : mesh_.links().for_collectives()) links->unwatch(events);
}

std::vector<int> Collectives::awaited() const {
  if (current_ == nullptr) return {};
  std::vector<int> silent;
  std::vector<int> deaf;
  if (stage_ == Stage::linking) silent = planner_.missing_peers();
  if (stage_ == Stage::running) {
    with_executor([&](const auto& executor) {
      executor.for_each_pending(
          [&](const Schedule::Send& send) {
            for (const int peer : send.links->holding_up(send.peers)) deaf.push_back(peer);
          },
          [&](const Schedule::Receive& receive) { silent.push_back(receive.peer); });
    });
  }
  return std::move(silent.empty() ? deaf : silent);
}

void Collectives::check_stall() {
  if (current_ == nullptr || has_moved_ || !std::min(overdue_, next_probe_).has_passed()) return;
  const std::vector<int> late = distinct_ranks(awaited());
  const auto waited = [&](std::chrono::milliseconds time) {
    const Call& call = current_->call;
    return concat(
        "rank ", mesh_.group().rank, " waited ", describe(time),
        call.signature.form == Form::start ? " at the start" : concat(" in call #", call.sequence),
        " for ",
        late.empty()       ? kWaitsForGpu
        : late.size() == 1 ? mesh_.name(late.front())
                           : describe_ranks(late));
  };
  if (overdue_.has_passed()) throw Overdue(waited(current_->timeout), late, /*in_collective=*/true);
  const Clock::duration stall = Clock::now() - stalled_since_;
  if (stall >= kNoteworthyStall && !std::exchange(has_warned_, true))
    log(LogLevel::warning, waited(kNoteworthyStall),
        ", and still does: ", describe(current_->call));
  mesh_.probe();
  next_probe_ = Deadline::after(kLongestBetweenProbes).at_most(stall);
}

std::string Collectives::context() const {
  const auto [rank, size] = mesh_.group();
  if (current_->call.signature.form == Form::start) return could_not_start(rank, size);
  return concat(describe(current_->call), " failed on rank ", rank);
}

void Collectives::abandon() noexcept {
  if (staging_) staging_->abandon();
  host_.abandon();
  vote_.abandon();
  release();
}

void Collectives::fail_all(const std::exception_ptr& error) noexcept {
  if (current_ != nullptr && began_) observe(error);
  if (current_ != nullptr) std::exchange(current_, nullptr)->finish(error);
  for (; !queue_.empty(); queue_.pop_front()) queue_.front()->finish(error);
}

}  // namespace gloo_rocm
