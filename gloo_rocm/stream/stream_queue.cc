#include "gloo_rocm/stream/stream_queue.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/core/tracing.h"

namespace gloo_rocm {
namespace {

using Lifetime = QueueDevice::Lifetime;

// An ID is never 0, and no two launches that may be running have the same.
std::uint32_t id_of_turn(std::uint32_t turn) {
  return turn % (1U << 30) | 1U << 30;
}

void abort_all(QueueControl* control, const Neighbourhood* neighbourhood) {
  if (neighbourhood != nullptr) set_gates_open(*neighbourhood, true);
  if (control == nullptr) return;
  std::atomic_ref(control->heartbeat).store(QueueControl::kAbort);
  std::atomic_ref(control->turns.is_open).store(1);
  for (QueueControl::Steps& steps : control->steps) std::atomic_ref(steps.moved.is_open).store(1);
}

}  // namespace

void StreamQueue::attach(std::unique_ptr<QueueDevice> device) {
  std::byte* control = device->allocate_pinned(sizeof(QueueControl), Lifetime::graphs);
  device_ = std::move(device);
  arena_.emplace(*device_);
  control_ = reinterpret_cast<QueueControl*>(control);
}

// A runtime that loaded a kernel at its launch might wait for a kernel that waits for that launch.
void StreamQueue::load_kernels(const SetupWaits& waits) {
  if (are_kernels_loaded_) return;
  waits.await_gpu([this] { return device_->are_kernels_loaded(); });
  are_kernels_loaded_ = true;
}

void StreamQueue::set_up(const SetupWaits& waits) {
  const std::lock_guard setting_up(setup_mutex_);
  if (is_set_up()) return;
  load_kernels(waits);

  // Other threads may enqueue messages while this one waits, and the other ranks may need those.
  std::unique_lock lock(launch_mutex_);
  const auto unlocked = [&lock](const auto& wait) {
    return [&lock, &wait](const auto& argument) {
      lock.unlock();
      wait(argument);
      lock.lock();
    };
  };
  setup_ = set_up_queue(connections_, *device_, *arena_,
                        {unlocked(waits.allgather), unlocked(waits.await_gpu)});
  const Neighbourhood& near = *setup_.neighbourhood;
  planner_.emplace(connections_.group(), connections_.topology(), near);
  memory_.state = setup_.state;
  device_->set_when_closed(&setup_.state->has_failed);
  memory_.scratch = device_->allocate(planner_->scratch_bytes(), Lifetime::communicator);
  bucket_ = device_->allocate(kBucketBytes, Lifetime::communicator);
  if (near.needs_proxy) {
    memory_.proxy_buffers = device_->allocate_pinned(
        proxy_buffer_start(planner_->most_rails(), 0, false), Lifetime::communicator);
  }
  if (const std::size_t most_places = connections_.group().size + 1;
      most_places > kMostStagedPlaces) {
    memory_.unstaged = reinterpret_cast<std::byte**>(device_->allocate(
        near.channels * most_places * sizeof(std::byte*), Lifetime::communicator));
  }
  launcher_.emplace(*device_, *arena_, near, memory_);
  lock.unlock();
  waits.await_gpu([this] { return device_->is_idle(); });

  // No rank may launch a kernel that waits while a thread on its GPU still has to allocate.
  std::vector<std::byte> arrivals(connections_.group().size);
  waits.allgather(arrivals);
  neighbourhood_ = &near;
}

// The engine looks at the news only now and then, unless a kernel is going to need it. It is woken
// before the launch, which may block until earlier kernels have been served.
template <class Add>
void StreamQueue::post(bool needs_host, Add add) {
  std::unique_lock lock(news_mutex_);
  add();
  if (is_aborted_) return abort_all(control_, neighbourhood_);
  has_news_ = true;
  const bool was_watched = is_watched_.exchange(true);
  lock.unlock();
  if (needs_host || !was_watched) wake_engine_();
}

// The kernel would wait for its turn anyway, but with all its blocks. Those of many streams could
// fill the GPU, and keep out the kernel that they are waiting for.
void StreamQueue::order_after_last(const PlanArguments& arguments, const StreamState& stream) {
  if (stream.capture) {
    const StreamState last = std::exchange(last_captured_, stream);
    if (last.capture == stream.capture && last.identity != stream.identity)
      device_->await_captured(stream.handle);
  } else if (std::exchange(last_stream_, stream.identity) != stream.identity &&
             std::atomic_ref(control()->turns.count).load() != arguments.turn - 1) {
    launcher_->await_turn(arguments, stream.handle);
  }
}

void StreamQueue::enqueue(const CollectiveCall& call, std::span<const Task> tasks,
                          std::uint32_t refusals, void* stream) {
  const std::lock_guard lock(launch_mutex_);
  const StreamState state = device_->inspect(stream);
  CallHeader unnumbered = call.header;
  unnumbered.sequence = refusals;
  CallHeader header = call.header;
  header.sequence = refusals + (state.capture ? calls_ + 1 : ++calls_);
  connections_.recorder().enqueue(header, state.capture.has_value());

  for (const Task& task : tasks) {
    const PlannedTask planned = planner_->plan(task.key);
    if (task.key.kind == PlanKey::Kind::collective)
      last_algorithm_.store(planned.algorithm, std::memory_order_relaxed);
    Launcher::Prepared prepared = launcher_->prepare(task, planned, unnumbered);
    PlanArguments& arguments = prepared.arguments;
    arguments.failure = failure_arguments(control_, call.timeout, task.arithmetic.type);
    // A replay may come after the bucket has been freed.
    if (task.layout.output.share(0).data == bucket_) arguments.poisoned_blocks = 0;
    arguments.starts_call = &task == &tasks.front() ? 1 : 0;
    arguments.is_captured = state.capture ? 1 : 0;
    arguments.turn = state.capture ? 0 : ++turn_;
    arguments.id = state.capture ? LaunchRecord::kCaptured | captured_++ : id_of_turn(turn_);

    LaunchRecord record{arguments.id,
                        arguments.turn,
                        ++serial_,
                        header,
                        call.timeout,
                        {},
                        std::move(prepared.far_table),
                        {}};
    if (&task == &tasks.back() && is_tracing(connections_.settings())) record.began = Clock::now();
    if (planned.program->needs_proxy)
      record.proxied = std::make_shared<ProxiedTask>(
          planned, task.layout, task.key.traits.is_uneven, memory_.proxy_buffers);
    post(planned.program->needs_proxy, [&] { news_.launches.push_back(std::move(record)); });
    order_after_last(arguments, state);
    launcher_->launch(arguments, *planned.program, stream);
  }
  if (state.capture) device_->mark_captured(stream);
}

void StreamQueue::enqueue(const P2pCall& message, void* stream) {
  const std::lock_guard lock(launch_mutex_);
  const StreamState state = device_->inspect(stream);
  if (message_rings_ == nullptr)
    message_rings_ = device_->allocate_pinned(PinnedRings::kBytes, Lifetime::communicator);
  const std::shared_ptr<std::byte> memory = arena_->allocate(sizeof(Mailbox));
  MessageRecord record{++serial_,
                       state,
                       message.is_send,
                       message.peer,
                       message.tag,
                       message.extent,
                       message.type,
                       message.timeout,
                       message.extent.bytes <= (32 << 10) ? 1 : kMaxMessageChannels,
                       {memory, std::construct_at(reinterpret_cast<Mailbox*>(memory.get()))},
                       message_rings_};
  const MessageArguments arguments{failure_arguments(control_, message.timeout, message.type),
                                   record.mailbox.get(),
                                   message.extent.data,
                                   message.extent.bytes,
                                   record.channels,
                                   message.is_send ? 1U : 0U,
                                   alignment_of({{message.extent}, {}})};
  post(/*needs_host=*/true, [&] { news_.messages.push_back(std::move(record)); });
  device_->launch(arguments, stream);
}

void StreamQueue::fail(const std::exception_ptr& error) {
  post(/*needs_host=*/true, [&] { news_.error = error; });
}

bool StreamQueue::has_kernel_failed() const {
  QueueControl* shared = control_;
  return shared != nullptr && std::atomic_ref(shared->failure).load() != 0;
}

void StreamQueue::take_news(QueueNews& news) {
  const std::lock_guard lock(news_mutex_);
  std::swap(news, news_);
  has_news_ = false;
}

void StreamQueue::try_to_stop_watching() {
  const std::lock_guard lock(news_mutex_);
  is_watched_ = has_news_ && !is_aborted_;
}

void StreamQueue::abort_kernels() noexcept {
  const std::lock_guard lock(news_mutex_);
  is_aborted_ = true;
  abort_all(control_, neighbourhood_);
}

}  // namespace gloo_rocm
