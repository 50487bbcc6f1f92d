#include "gloo_rocm/enqueue.h"

#include <thread>
#include <utility>
#include <vector>

#include "gloo_rocm/core/backoff.h"
#include "gloo_rocm/engine/multi_tensor.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

template <class Op>
void run_to_end(Engine& engine, Op operation) {
  if (!engine.try_to_run(operation)) {
    engine.start(std::move(operation), {})->wait(Deadline::never());
  } else if (operation.error) {
    std::rethrow_exception(operation.error);
  }
}

void check(detail::CommunicatorImpl& impl) {
  if (impl.engine().may_have_failed()) await_enqueued(impl, 0);
}

void await_gpu(detail::CommunicatorImpl& impl, std::chrono::milliseconds timeout,
               const std::function<bool()>& condition) {
  const Clock::time_point start = Clock::now();
  for (const Deadline end = Deadline::after(timeout); !condition();) {
    check(impl);
    if (end.has_passed()) {
      throw CallTimeout(concat("rank ", impl.group().rank, " waited ", describe(timeout),
                               " in its first enqueued call for ", kWaitsForGpu),
                        {}, CallTimeout::Kind::other);
    }
    std::this_thread::sleep_for(gpu_polling_interval(start));
  }
}

// The set-up's transfers carry the call's signature, so a rank that is in another call is named.
void allgather_for(detail::CommunicatorImpl& impl, const CollectiveCall& call,
                   std::span<std::byte> all) {
  Task task = allgather_in_place(all, impl.group());
  CollectiveCall gathering;
  gathering.timeout = call.timeout;
  gathering.refused_before = impl.take_refusals(0);
  gathering.header = call.header.signature.is_pairwise() ? call.header.with_share(0) : call.header;
  gathering.traits = task.key.traits;
  gathering.layout = std::move(task.layout);
  run_to_end(impl.engine(), std::move(gathering));
}

void set_up(detail::CommunicatorImpl& impl, StreamQueue& queue, const CollectiveCall& call) {
  queue.reserve();
  const auto release = [](StreamQueue* reserved) { reserved->release(); };
  const std::unique_ptr<StreamQueue, decltype(release)> reservation(&queue);
  for (auto all = queue.setup_exchange(); !all.empty(); all = queue.setup_exchange()) {
    await_gpu(impl, call.timeout, [&queue] { return queue.prepare_setup_stage(); });
    allgather_for(impl, call, all);
    queue.end_setup_stage();
  }
  check(impl);  // A message that has failed by now has not told the new state.
}

void ensure_set_up(detail::CommunicatorImpl& impl, StreamQueue& queue, const CollectiveCall& call) {
  if (queue.neighbourhood() == nullptr) set_up(impl, queue, call);
  if (!queue.obstacle().empty()) throw DeviceError(queue.obstacle());
}

// A call that fails half way would leave the other ranks waiting, so it fails the communicator.
template <class Launch>
void launch_or_fail(detail::CommunicatorImpl& impl, Launch launch) {
  check(impl);
  Engine& engine = impl.engine();
  try {
    launch(engine.queue());
  } catch (const std::exception&) {
    engine.queue().inbox().post(std::current_exception());
    await_enqueued(impl, 0);
    throw;
  }
}

}  // namespace

int bind_queue(detail::CommunicatorImpl& impl, std::optional<int> gpu) {
  StreamQueue& queue = impl.engine().queue();
  if (const std::optional<int> bound = queue.gpu()) return *bound;
  return queue.bind(impl.open_device(gpu ? *gpu : device_backend().current_device()));
}

void enqueue(detail::CommunicatorImpl& impl, const CollectiveCall& call, void* stream) {
  launch_or_fail(impl, [&](StreamQueue& queue) {
    ensure_set_up(impl, queue, call);
    queue.enqueue(call, tasks_for(call, impl.group(), queue.bucket()), stream);
  });
}

void enqueue(detail::CommunicatorImpl& impl, const P2pCall& message, void* stream) {
  launch_or_fail(impl, [&](StreamQueue& queue) {
    const auto try_to_enqueue = [&] {
      return queue.are_kernels_loaded() && queue.try_to_enqueue(message, stream);
    };
    if (!try_to_enqueue()) await_gpu(impl, message.timeout, try_to_enqueue);
  });
}

void prepare_queue(detail::CommunicatorImpl& impl, std::chrono::milliseconds timeout) {
  CollectiveCall call;
  call.timeout = timeout;
  call.header.signature = {.collective = Collective::barrier, .memory = Memory::stream};
  launch_or_fail(impl, [&](StreamQueue& queue) { ensure_set_up(impl, queue, call); });
}

LaneEntry& add_to_batch(detail::CommunicatorImpl& impl, const P2pCall& message, void* stream,
                        unsigned lane) {
  StreamQueue& queue = impl.engine().queue();
  LaneEntry* entry = nullptr;
  const auto try_to_add = [&] {
    if (queue.are_kernels_loaded()) entry = queue.try_to_add_to_batch(message, stream, lane);
    return entry != nullptr;
  };
  if (!try_to_add()) await_gpu(impl, message.timeout, try_to_add);
  return *entry;
}

bool are_calls_enqueued(detail::CommunicatorImpl& impl) {
  bool is_busy = false;
  QueueFence fence;
  fence.is_busy = &is_busy;
  run_to_end(impl.engine(), std::move(fence));
  return is_busy;
}

void await_enqueued(detail::CommunicatorImpl& impl, std::uint64_t serial) {
  QueueFence fence;
  fence.serial = serial;
  run_to_end(impl.engine(), std::move(fence));
}

}  // namespace gloo_rocm
