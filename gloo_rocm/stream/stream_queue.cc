#include "gloo_rocm/stream/stream_queue.h"

#include <bit>

#include "gloo_rocm/core/tracing.h"
#include "gloo_rocm/stream/message_proxy.h"

namespace gloo_rocm {
namespace {

// At least one launch in this many tells the host of its end, so that the records stay few.
constexpr std::uint32_t kTurnsPerReport = 32;

struct PinnedMessage {
  Mailbox mailbox;
  LaneEntry entry;
};

// An ID is never 0, and no two launches that may be running have the same.
std::uint32_t id_of_turn(std::uint32_t turn) {
  return turn % (1U << 30) | 1U << 30;
}

}  // namespace

Task allgather_in_place(std::span<std::byte> all, Group group) {
  const std::size_t each = all.size() / group.size;
  return {{{Collective::allgather, each}},
          {},
          {{{&all[group.rank * each], each}}, {{all.data(), each}, each}, /*has_shares=*/true}};
}

KernelFailure StreamQueue::kernel_failure() const {
  return control() == nullptr ? KernelFailure::none
                              : static_cast<KernelFailure>(read_shared(control()->failure));
}

void StreamQueue::throw_kernel_failure() const {
  const KernelFailure failure = kernel_failure();
  if (failure == KernelFailure::none) return;
  const QueueControl& shared = *control();
  // Any other abort follows an error that the engine knows of.
  if (failure == KernelFailure::aborted)
    throw Error("its process has begun to exit, or to destroy the communicator");
  if (failure == KernelFailure::host_is_silent) {
    throw Error(
        "its kernel has given up waiting, because the process was stopped or the library's thread "
        "did not run for longer than the timeout");
  }
  const int peer = neighbourhood()->ranks.at(shared.disagreeing_neighbour);
  if (failure == KernelFailure::wrong_size)
    throw size_mismatch(connections_, peer, 0, shared.found.words[0], shared.expected.words[0]);
  throw RemoteError::mismatch(describe_disagreement(
      connections_.ranks().own_name(), std::bit_cast<CallHeader>(shared.expected),
      connections_.name(peer), std::bit_cast<CallHeader>(shared.found)));
}

void StreamQueue::attach(Device& device) {
  std::unique_ptr<QueueDevice> made = device.make_queue();
  std::byte* control = made->allocate_pinned(sizeof(QueueControl), QueueDevice::Lifetime::graphs);
  device_ = std::move(made);
  arena_.emplace(*device_);
  setup_.emplace(connections_, *device_, *arena_);
  inbox_.publish(reinterpret_cast<QueueControl*>(control));
  gpu_ = device.number();
}

int StreamQueue::bind(Device& device) {
  const std::lock_guard lock(mutex_);
  if (!device_) attach(device);
  return gpu_;
}

std::unique_lock<std::mutex> StreamQueue::lock_unreserved() {
  for (;; is_reserved_.wait(true)) {
    if (std::unique_lock lock(mutex_); !is_reserved_) return lock;
  }
}

void StreamQueue::reserve() {
  const std::unique_lock lock = lock_unreserved();
  is_reserved_ = true;
}

bool StreamQueue::is_idle() const {
  return std::atomic_ref(control()->turns.count).load() == turn_;
}

std::optional<std::uint32_t> StreamQueue::try_to_reserve(Device* device) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || is_reserved_) return std::nullopt;
  if (!device_ && device != nullptr) attach(*device);
  const bool is_elsewhere = !device_ || (device != nullptr && device->number() != gpu_);
  if (is_elsewhere || captured_ > 0 || !is_idle()) return std::nullopt;
  is_reserved_ = true;
  return calls_;
}

void StreamQueue::release() noexcept {
  setup_->abandon();
  is_reserved_ = false;
  is_reserved_.notify_all();
}

std::span<std::byte> StreamQueue::setup_exchange() {
  return setup_->is_done() ? std::span<std::byte>() : setup_->exchange();
}

bool StreamQueue::prepare_setup_stage() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  return lock && setup_->prepare();
}

void StreamQueue::end_setup_stage() {
  setup_->next();
  if (!setup_->is_done()) return;
  launcher_.emplace(*device_, *arena_, setup_->neighbourhood(), setup_->memory());
  std::atomic_ref(control()->state).store(setup_->memory().state);
  inbox_.publish(&setup_->neighbourhood());
}

PlannedTask StreamQueue::plan(const Task& task) {
  PlannedTask planned = setup_->planner().plan(task.key);
  if (task.key.kind == PlanKey::Kind::collective)
    last_algorithm_.store(planned.algorithm, std::memory_order_relaxed);
  return planned;
}

std::shared_ptr<const ProxiedTask> StreamQueue::proxied_part(const Task& task,
                                                             const PlannedTask& planned) const {
  if (!planned.program->needs_proxy) return nullptr;
  return std::make_shared<ProxiedTask>(
      ProxiedTask{planned, task.layout, task.key.traits.is_uneven, setup_->proxy_ring()});
}

std::pair<std::unique_ptr<YieldingRun>, std::shared_ptr<const ProxiedTask>>
StreamQueue::try_to_start(const Task& task, const CallHeader& header) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return {};
  const PlannedTask planned = plan(task);
  Launcher::Prepared prepared = launcher_->prepare(task, planned, header);
  prepared.arguments.turn = ++turn_;
  prepared.arguments.id = id_of_turn(turn_);
  return {std::make_unique<YieldingRun>(*device_, std::move(prepared), *control(),
                                        neighbourhood()->is_time_sliced),
          proxied_part(task, planned)};
}

// The kernel would wait for its turn anyway, but with all its blocks. Those of many streams could
// fill the GPU, and keep out the kernel that they are waiting for. The kernel that premultiplies
// takes no turn, and must not overwrite the bucket under the last call, even after a failure.
void StreamQueue::order_after_last(const Task& task, const PlanArguments& arguments,
                                   const StreamState& stream) {
  if (stream.capture) {
    const StreamState last = std::exchange(last_captured_, stream);
    if (last.capture == stream.capture && last.identity != stream.identity)
      device_->await_captured(stream.handle);
  } else if (std::exchange(last_stream_, stream.identity) != stream.identity &&
             std::atomic_ref(control()->turns.count).load() != arguments.turn - 1) {
    launcher_->await_turn(arguments, stream.handle, task.premultiplication.has_value());
  }
}

// Only a short launch gains by it. The engine needs the end of a launch that it serves or traces.
// Where processes take turns on the GPU, it would open the gates for lack of progress.
bool StreamQueue::may_end_silently(const PlanArguments& arguments) const {
  return arguments.is_captured == 0 && arguments.geometry.slices == 1 &&
         arguments.needs_proxy == 0 && !is_tracing(connections_.settings()) &&
         !neighbourhood()->is_time_sliced && arguments.turn % kTurnsPerReport != 0;
}

void StreamQueue::enqueue(const CollectiveCall& call, std::span<const Task> tasks, void* stream) {
  const std::unique_lock lock = lock_unreserved();
  const StreamState state = device_->inspect(stream);
  const std::uint32_t refusals = inbox_.refusals();
  CallHeader unnumbered = call.header;
  unnumbered.sequence = state.capture ? 0 : refusals;
  CallHeader header = call.header;
  header.sequence = refusals + (state.capture ? calls_ + 1 : ++calls_);
  connections_.recorder().enqueue(header, state.capture.has_value());
  if (!state.capture)
    connections_.counters().enqueued.count_collective(call.size(connections_.group().size));

  for (const Task& task : tasks) {
    const PlannedTask planned = plan(task);
    Launcher::Prepared prepared = launcher_->prepare(task, planned, unnumbered);
    PlanArguments& arguments = prepared.arguments;
    arguments.failure = failure_arguments(control(), call.timeout, task.arithmetic.type);
    // A replay may come after the bucket has been freed.
    if (task.layout.output.share(0).data == bucket()) arguments.poisoned_blocks = 0;
    arguments.starts_call = &task == &tasks.front() ? 1 : 0;
    arguments.is_captured = state.capture ? 1 : 0;
    arguments.turn = state.capture ? 0 : ++turn_;
    arguments.id = state.capture ? LaunchRecord::kCaptured | captured_++ : id_of_turn(turn_);
    arguments.may_end_silently = may_end_silently(arguments) ? 1 : 0;

    LaunchRecord record{.id = arguments.id,
                        .turn = arguments.turn,
                        .may_end_silently = arguments.may_end_silently != 0,
                        .serial = ++serial_,
                        .header = header,
                        .timeout = call.timeout,
                        .far_table = std::move(prepared.far_table),
                        .proxied = proxied_part(task, planned)};
    if (&task == &tasks.back() && is_tracing(connections_.settings()))
      record.began = RealClock::now();
    inbox_.post(std::move(record), last_stream_ == state.identity);
    order_after_last(task, arguments, state);
    if (task.premultiplication) launcher_->premultiply(task, stream);
    launcher_->launch(arguments, *planned.program, stream);
  }
  if (state.capture) device_->mark_captured(stream);
}

bool StreamQueue::try_to_enqueue(const P2pCall& message, void* stream) {
  const std::lock_guard lock(mutex_);
  const LaneEntry* entry = try_to_post(message, stream, /*lane=*/0);
  if (entry == nullptr) return false;
  const MessageArguments arguments = entry->message;
  if (!message.is_send && arguments.pair.gate != nullptr)
    device_->await_gate(stream, arguments.pair.gate, 1);
  device_->launch(arguments, stream);
  return true;
}

LaneEntry* StreamQueue::try_to_add_to_batch(const P2pCall& message, void* stream, unsigned lane) {
  const std::lock_guard lock(mutex_);
  return try_to_post(message, stream, lane);
}

void StreamQueue::launch(const BatchArguments& batch, void* stream) {
  const std::lock_guard lock(mutex_);
  device_->launch(batch, stream);
}

// The entry lasts as long as the record, which the engine keeps until the kernel has ended.
LaneEntry* StreamQueue::try_to_post(const P2pCall& message, void* stream, unsigned lane) {
  const Neighbourhood* near = neighbourhood();
  MessagePairs& pairs = setup_->pairs();
  if (near == nullptr && pairs.is_frozen()) return nullptr;
  if (message_rings_ == nullptr) message_rings_ = &device_->allocate_ring(PinnedRings::kBytes);
  const StreamState state = device_->inspect(stream);
  if (near == nullptr) pairs.count(message, state.capture.has_value());
  const std::shared_ptr<std::byte> memory = arena_->allocate(sizeof(PinnedMessage));
  PinnedMessage& pinned = *std::construct_at(reinterpret_cast<PinnedMessage*>(memory.get()));
  MessageArguments& arguments = pinned.entry.message;
  arguments = message_arguments(failure_arguments(control(), message.timeout, message.type),
                                &pinned.mailbox, message.extent, message.is_send);
  arguments.is_captured = state.capture ? 1 : 0;

  MessageRecord record{
      .serial = ++serial_,
      .stream = state,
      .lane = lane,
      .is_send = message.is_send,
      .peer = message.peer,
      .tag = message.tag,
      .is_stream_ordered = message.is_stream_ordered,
      .extent = message.extent,
      .type = message.type,
      .timeout = message.timeout,
      .channels = arguments.channels,
      .neighbour = near != nullptr ? pairs.neighbour_for(message, *near) : std::nullopt,
      .mailbox = {memory, arguments.mailbox},
      .rings = message_rings_};
  if (record.neighbour) {
    arguments.pair = pair_arguments(*near, setup_->memory().state, *record.neighbour,
                                    message.is_send, record.serial);
  }
  if (is_tracing(connections_.settings())) record.began = RealClock::now();
  inbox_.post(std::move(record));
  if (!state.capture)
    connections_.counters().enqueued.count_message(message.is_send, message.extent.bytes);
  return &pinned.entry;
}

}  // namespace gloo_rocm
