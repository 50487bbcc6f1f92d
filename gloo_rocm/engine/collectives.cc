#include "gloo_rocm/engine/collectives.h"

#include <algorithm>

#include "gloo_rocm/core/backoff.h"
#include "gloo_rocm/core/tracing.h"
#include "gloo_rocm/engine/multi_tensor.h"
#include "gloo_rocm/engine/tag_proposal.h"
#include "support/remote_error.h"
#include "support/text.h"
#include "support/thread.h"

namespace gloo_rocm {

static_assert(kBucketBytes <= ScratchPool::kBytes &&
              kMaxLanes * kSocketRoundBytes <= ScratchPool::kBytes);

// A call of this many bytes can take long without ever waiting, so its time counts from its start.
constexpr std::size_t kShortestTimedCall = 1 << 20;

Collectives::Collectives(Connections& connections, Traffic traffic, StreamQueue& stream_queue,
                         std::atomic<Algorithm>& last_algorithm)
    : connections_(connections),
      traffic_(traffic),
      stream_queue_(stream_queue),
      is_tagged_(traffic == Traffic::tagged_collectives),
      pool_(per_process<ScratchPool>()),
      planner_(connections, traffic),
      last_algorithm_(last_algorithm),
      negotiation_(connections, stream_queue),
      rails_(connections, traffic, *pool_) {}

void Collectives::begin_call(CollectiveCall& call) {
  const Form form = call.header.signature.form;
  if (form != Form::start && form != Form::negotiation) sequence_ += 1 + call.refused_before;
  if (!is_tagged_) connections_.recorder().enter(call.header, sequence_);
  if (!is_tagged_ && call.traits.bytes >= kShortestTimedCall)
    connections_.counters().notice_collective(sequence_);
  call.header.sequence = sequence_;
  current_ = &call;
  stage_ = Stage::awaiting_buffers;
  has_moved_ = true;
  if (is_tracing(connections_.settings())) began_ = RealClock::now();
}

bool Collectives::try_to_add_tentatively(CollectiveCall& call) {
  // All ranks must come to the same answer, which they would not for the plan of a call with a
  // root.
  const Signature& signature = call.header.signature;
  if (signature.form != Form::plain || signature.memory != Memory::host ||
      has_root(signature.collective) || call.traits.bytes > Links::kLongestPeeked)
    return false;
  begin_call(call);
  bool has_begun = false;
  try {
    has_begun = try_to_repeat() || (try_to_prepare() && try_to_start_rails());
  } catch (const std::exception&) {
    take_back();  // The caller still has the call, and will end it.
    throw;
  }
  const ScheduledTask& task = rails_.first().task();
  // What may be lent fits into shared memory at once, so no send waits for another to be read.
  if (has_begun && task.schedule->begins_with_all_pairs && task.tiling.slice_count() == 1 &&
      task.tiling.may_lend)
    return true;
  is_repeatable_ &= has_begun;
  take_back();
  return false;
}

void Collectives::take_back() noexcept {
  rails_.first().abandon();
  sequence_ -= 1 + std::exchange(current_, nullptr)->refused_before;
  began_.reset();
}

bool Collectives::step() {
  const Stage before = stage_;
  if (stage_ == Stage::awaiting_buffers && !try_to_repeat() && !try_to_prepare()) return false;
  if (stage_ > Stage::running) return step_kernel_task() || before != stage_;
  if (stage_ == Stage::awaiting_negotiation) {
    if (!negotiation_.is_task_ready()) return before != stage_;
    stage_ = Stage::awaiting_links;
  }
  if (stage_ == Stage::awaiting_links && !try_to_start_rails()) return before != stage_;
  const bool has_moved = rails_.first().advance() || before != Stage::running;
  if (!rails_.is_done()) return has_moved;
  end_task();
  return true;
}

bool Collectives::step_kernel_task() {
  if (stage_ == Stage::awaiting_kernel) {
    Task& task = tasks_[next_task_];
    if (is_tagged_) task.key.most_rails = 1;
    if (task.key.kind == PlanKey::Kind::collective && task.key.algorithm == Algorithm::automatic)
      task.key.algorithm =
          connections_.settings().tuning.choose(task.key.traits, connections_.topology());
    if (!kernel_task_)
      kernel_task_ = std::make_unique<KernelTask>(connections_, traffic_, stream_queue_);
    if (!kernel_task_->try_to_begin(task, current_->header, current_->timeout)) return false;
    stage_ = Stage::in_kernel;
  }
  const Progress progress = kernel_task_->advance();
  if (progress != Progress::done) return progress == Progress::some;
  stage_ = Stage::awaiting_kernel;
  if (++next_task_ == tasks_.size()) end_task();
  return true;
}

// The fast path: a plain host call with the previous call's header reuses that call's scheduled
// task, and changes only the buffers and the operator's operands.
bool Collectives::try_to_repeat() {
  const CollectiveCall& call = *current_;
  if (!is_repeatable_ || !call.header.is_like(header_) ||
      call.is_in_place != planner_.is_in_place())
    return false;
  ScheduledTask& task = rails_.first().task();
  task.layout = &call.layout;
  task.arithmetic.factor = call.reduction.factor().value_or(1);
  task.arithmetic.function = call.reduction.function();
  // end_task() has stored this number already, unless a call has been refused since.
  if (header_.sequence != sequence_) header_.sequence = sequence_;
  stage_ = Stage::running;
  rails_.first().begin(header_, nullptr);
  return true;
}

bool Collectives::try_to_prepare() {
  if (!current_->are_buffers_ready()) return false;
  negotiate_or_run(current_->traits.is_on_device ? negotiation_.begin(*current_) : nullptr);
  return true;
}

void Collectives::negotiate_or_run(const Task* negotiation) {
  is_negotiating_ = negotiation != nullptr;
  is_negotiating_ ? begin_task(*negotiation) : begin_first_task();
}

void Collectives::begin_first_task() {
  const CollectiveCall& call = *current_;
  const Group group = connections_.group();
  if (call.traits.is_on_device) device_workspaces_ = negotiation_.take_workspaces();

  // The set-up of enqueued calls has the header of the first such call, and a task of its own.
  if (call.header.signature.memory == Memory::stream)
    return begin_task({call.traits}, {}, call.layout);
  if (call.traits.is_on_device && negotiation_.path() == GpuPath::windows) {
    tasks_ = tasks_for(call, group, stream_queue_.bucket());
    next_task_ = 0;
    is_repeatable_ = false;
    stage_ = Stage::awaiting_kernel;
    return;
  }
  const Form form = call.header.signature.form;
  if (form < Form::fused || form >= Form::start)
    return begin_task(call.plan_key(), call.arithmetic(group.size), call.layout);
  std::byte* bucket = nullptr;
  if (form == Form::fused || form == Form::premultiplied) {
    if (device_workspaces_.empty()) bucket_ = pool_->lease();
    bucket = bucket_ ? bucket_.get() : device_workspaces_[0]->bucket();
  }
  tasks_ = tasks_for(call, group, bucket);
  next_task_ = 1;
  begin_task(tasks_[0]);
}

void Collectives::begin_task(const Task& task) {
  if (const std::optional<Premultiplication>& scaling = task.premultiplication) {
    for (int share = 0; share < scaling->shares; ++share) {
      const auto [products, bytes] = task.layout.input.share(share);
      multiply(task.arithmetic.type, products, scaling->source.share(share).data, bytes,
               scaling->factor.bits);
    }
  }
  begin_task(task.key, task.arithmetic, task.layout);
}

void Collectives::begin_task(const PlanKey& key, const Arithmetic& arithmetic,
                             const Layout& layout) {
  PlanKey full_key = key;
  if (key.traits.is_on_device) {
    full_key.gpu_path = negotiation_.path();
    full_key.most_rails = negotiation_.rails();
  }
  // A user's function is never called from two threads at once.
  if (arithmetic.function != nullptr || (is_tagged_ && key.traits.is_on_device))
    full_key.most_rails = 1;
  if (is_tagged_ && fits_in_proposal(key, connections_.group().size))
    full_key.algorithm = Algorithm::all_pairs;
  planner_.select(full_key, current_->timeout);
  ScheduledTask& task = rails_.first().task();
  task.layout = &layout;
  task.arithmetic = arithmetic;
  task.is_pairwise = key.traits.is_pairwise();
  stage_ = is_negotiating_ ? Stage::awaiting_negotiation : Stage::awaiting_links;
  if (key.kind == PlanKey::Kind::collective && !is_negotiating_ &&
      current_->header.signature.form < Form::start) {
    last_algorithm_.store(planner_.algorithm(), std::memory_order_relaxed);
  }
}

bool Collectives::try_to_start_rails() {
  const std::span<const Schedule> schedules = planner_.schedules();
  if (schedules.empty()) return false;
  stage_ = Stage::running;
  header_ = current_->header;
  if (is_negotiating_ && header_.signature.is_pairwise()) header_ = header_.with_share(0);
  is_repeatable_ = header_.signature.form == Form::plain &&
                   header_.signature.memory == Memory::host && schedules.size() == 1;
  // A rank whose buffers are all empty is on no particular GPU, and has no device workspace.
  rails_.begin(schedules, planner_.tiling(), header_, [this](int rail) {
    return device_workspaces_.empty() ? nullptr : device_workspaces_[rail].get();
  });
  return true;
}

void Collectives::end_task() {
  if (is_negotiating_) return negotiate_or_run(negotiation_.next());
  if (next_task_ < tasks_.size()) return begin_task(tasks_[next_task_++]);
  std::exception_ptr error;
  if (Continuation* continuation = current_->continuation.get()) {
    if (const Task* task = continuation->next()) return begin_task(*task);
    error = continuation->conclude();
  }
  // Store the next call's number early. A repeat that stored the number just before it loaded the
  // whole header would suffer a store-forwarding stall.
  ++header_.sequence;
  if (!is_repeatable_) release_memory();  // A plain call on the host holds no memory.
  if (!is_tagged_) connections_.recorder().leave();
  if (began_) trace(error);
  std::exchange(current_, nullptr)->finish(error);
  if (!queue_.empty()) begin_call(queue_.pop_front());
}

void Collectives::trace(const std::exception_ptr& error) noexcept {
  record_call(connections_.settings(), connections_.ranks(), *std::exchange(began_, std::nullopt),
              error, /*may_overlap=*/is_tagged_,
              [&] { return std::pair(name_of(current_->header.signature), describe_current()); });
}

std::string Collectives::describe_current() const {
  return describe(current_->header) +
         (current_->tag == 0 ? "" : concat(" with the tag ", current_->tag));
}

void Collectives::release_memory() noexcept {
  negotiation_.release();
  device_workspaces_.clear();
  bucket_.reset();
  tasks_.clear();
}

Deadline Collectives::watch(std::vector<pollfd>& events) {
  if (current_ == nullptr) return Deadline::never();
  has_moved_ |= rails_.take_others_progress();
  if (stage_ == Stage::in_kernel) {
    has_moved_ |= kernel_task_->proxy().take_progress();
    kernel_task_->proxy().watch(events);
  }
  if (std::exchange(has_moved_, false)) stall_.restart();
  const Deadline due = stall_.due(current_->timeout);
  if (stage_ == Stage::awaiting_links) return due;
  const bool awaits_gpu = stage_ != Stage::running || rails_.first().watch(events);
  return awaits_gpu ? due.at_most(gpu_polling_interval(stall_.start())) : due;
}

std::vector<int> Collectives::awaited() const {
  if (current_ == nullptr) return {};
  if (stage_ == Stage::awaiting_links) return planner_.missing_peers();
  if (stage_ == Stage::in_kernel) return kernel_task_->awaited();
  return rails_.awaited();
}

std::uint32_t Collectives::next_to_end() const {
  const bool is_running = current_ && current_->header.signature.form != Form::negotiation;
  return sequence_ + (is_running ? 0 : 1);
}

// Ranks come to the start one by one, which says nothing about the job.
Wait Collectives::wait() const {
  if (current_ == nullptr || current_->header.signature.form == Form::start) return {};
  const bool is_at_start = stage_ == Stage::in_kernel ? kernel_task_->proxy().is_at_start()
                           : stage_ == Stage::running ? rails_.first().is_at_start()
                                                      : true;
  return {next_to_end(), awaited(), is_at_start};
}

void Collectives::check_stall() {
  if (current_ == nullptr || has_moved_ || !stall_.due(current_->timeout).has_passed()) return;
  const CallHeader& header = current_->header;
  stall_.check(
      connections_, current_->timeout, describe_current(),
      header.signature.form == Form::start ? "at the start" : concat("in call #", header.sequence),
      distinct_ranks(awaited()),
      is_tagged_ ? CallTimeout::Kind::other : CallTimeout::Kind::collective);
}

std::string Collectives::error_context() const {
  const auto [rank, size] = connections_.group();
  if (current_->header.signature.form == Form::start) return could_not_start(rank, size);
  return concat(describe_current(), " failed on rank ", rank);
}

void Collectives::abandon() noexcept {
  rails_.abandon();
  if (kernel_task_) kernel_task_->abandon();
  release_memory();
}

void Collectives::fail_all(const std::exception_ptr& error) noexcept {
  if (current_ != nullptr) {
    if (current_->continuation) current_->continuation->abandon();
    if (began_) trace(error);
    std::exchange(current_, nullptr)->finish(error);
  }
  while (!queue_.empty()) queue_.pop_front().finish(error);
}

}  // namespace gloo_rocm
