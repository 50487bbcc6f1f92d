#include "benchmarks/measure/queued_calls.h"

#include <chrono>
#include <thread>

namespace gloo_rocm::bench {

namespace {

// An allreduce of one byte serves as the barrier, because a buffer tells the library which GPU the
// rank uses. A real barrier would run on the thread's current GPU.
std::function<void()> prepare_queued_barrier(Backend& backend, const Memory& memory,
                                             const Workload& work) {
  const Workload barrier{.collective = Collective::allreduce,
                         .bytes = 1,
                         .type = DataType::uint8,
                         .is_enqueued = true,
                         .groups = work.groups,
                         .ranks = work.ranks,
                         .algorithm = Algorithm::automatic};
  return backend.prepare(barrier, lay_out(barrier, backend.rank(), memory.buffers(barrier)));
}

}  // namespace

QueuedCalls::QueuedCalls(Backend& backend, const Memory& memory, const Workload& work,
                         std::span<const Operands> operands)
    : backend_(backend),
      gpu_(memory.gpu().value()),
      work_(work),
      queue_barrier_(prepare_queued_barrier(backend, memory, work)),
      queue_one_(backend.prepare(work, operands)),
      queue_batch_([queue = queue_one_, batch = work.batch] {
        for (int call = 0; call < batch; ++call) queue();
      }) {
  backend_.barrier();
  queue_barrier_();
  run_one();
  algorithm_ = backend_.last_algorithm();
  backend_.barrier();
  if (!work.is_captured) return;
  queue_one_ = gpu_.runtime->capture(gpu_.number, gpu_.stream.get(), queue_one_);
  queue_batch_ = gpu_.runtime->capture(gpu_.number, gpu_.stream.get(), queue_batch_);
  backend_.barrier();
}

void QueuedCalls::run_one() const {
  queue_one_();
  finish();
}

void QueuedCalls::run_batch() const {
  queue_batch_();
  finish();
}

// Rank 0's stream is busy with a barrier that the other ranks enter late. Their delay begins after
// rank 0 has read its clock, so the barrier cannot end before `busy_until`. They wait for a time
// and not for rank 0, which blocks if its calls fill the runtime's launch queue. Such a call is the
// last to be counted.
std::vector<float> QueuedCalls::time_queueing() const {
  using std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kDelay(10);
  if (work_.ranks == 1) return {};
  const bool is_early = backend_.rank() / work_.groups == 0;
  std::vector<float> microseconds;
  microseconds.reserve(work_.batch);

  // The first barrier keeps a rank that is behind from using up the delay.
  backend_.barrier();
  const steady_clock::time_point busy_until = steady_clock::now() + kDelay;
  backend_.barrier();
  if (!is_early) std::this_thread::sleep_for(kDelay);
  queue_barrier_();
  for (int call = 0; call < work_.batch; ++call) {
    const steady_clock::time_point start = steady_clock::now();
    queue_one_();
    const std::chrono::duration<float, std::micro> time = steady_clock::now() - start;
    if (is_early && start < busy_until) microseconds.push_back(time.count());
  }
  finish();
  backend_.barrier();
  return microseconds;
}

void QueuedCalls::finish() const {
  gpu_.runtime->synchronize(gpu_.number, gpu_.stream.get());
  backend_.check_queued_calls();
}

}  // namespace gloo_rocm::bench
