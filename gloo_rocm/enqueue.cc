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
  const auto [rank, size] = impl.group();
  const std::size_t each = all.size() / size;
  CollectiveCall gathering;
  gathering.timeout = call.timeout;
  gathering.refused_before = impl.take_refusals(0);
  gathering.header = call.header.signature.is_pairwise() ? call.header.with_share(0) : call.header;
  gathering.traits = {Collective::allgather, each};
  gathering.layout = {{{&all[rank * each], each}}, {{all.data(), each}, each}, /*has_shares=*/true};
  run_to_end(impl.engine(), std::move(gathering));
}

// A call that fails half way would leave the other ranks waiting, so it fails the communicator.
template <class Launch>
void launch_or_fail(detail::CommunicatorImpl& impl, Launch launch) {
  check(impl);
  Engine& engine = impl.engine();
  try {
    launch(engine.queue());
  } catch (const std::exception&) {
    engine.queue().fail(std::current_exception());
    await_enqueued(impl, 0);
    throw;
  }
}

}  // namespace

int bind_queue(detail::CommunicatorImpl& impl, std::optional<int> gpu) {
  return impl.engine().queue().bind(
      gpu, [&impl](int chosen) { return impl.open_device(chosen).make_queue(); });
}

void enqueue(detail::CommunicatorImpl& impl, const CollectiveCall& call, void* stream) {
  launch_or_fail(impl, [&](StreamQueue& queue) {
    if (!queue.is_set_up()) {
      queue.set_up({[&](std::span<std::byte> all) { allgather_for(impl, call, all); },
                    [&](const auto& condition) { await_gpu(impl, call.timeout, condition); }});
    }
    const auto launch = [&](std::span<const Task> tasks) {
      queue.enqueue(call, tasks, impl.untagged_refusals(), stream);
    };
    const Group group = impl.group();
    const Form form = call.header.signature.form;
    if (form == Form::fused) return launch(tasks_for_fusion(call, group, queue.bucket()));
    if (form == Form::replicas) return launch(tasks_for_replicas(call, group));
    const Task task{call.plan_key(), call.arithmetic(group.size), call.layout};
    launch({&task, 1});
  });
}

void enqueue(detail::CommunicatorImpl& impl, const P2pCall& message, void* stream) {
  launch_or_fail(impl, [&](StreamQueue& queue) {
    if (!queue.has_kernels()) {
      queue.load_kernels(
          {{}, [&](const auto& condition) { await_gpu(impl, message.timeout, condition); }});
    }
    queue.enqueue(message, stream);
  });
}

void await_enqueued(detail::CommunicatorImpl& impl, std::uint64_t serial) {
  QueueFence fence;
  fence.serial = serial;
  run_to_end(impl.engine(), std::move(fence));
}

}  // namespace gloo_rocm
