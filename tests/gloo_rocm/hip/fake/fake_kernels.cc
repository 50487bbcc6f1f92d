// The kernels' own thread function, run thread by thread on the fake runtime's queue.

#include <algorithm>
#include <chrono>
#include <cstring>

#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/reduce/dispatch.h"
#include "tests/gloo_rocm/hip/fake/fake_runtime.h"
#include "tests/gloo_rocm/hip/slow_copy.h"

namespace gloo_rocm {
namespace {

struct Threads {
  template <class T, ReduceOp op>
  static auto instance() {
    return run_thread<KernelElement<T>, op>;
  }
};

void run_grid(Combination job, DataType type, ReduceOp op, int device) {
  const std::size_t bytes = job.chunks * sizeof(Chunk) + (job.threads - job.chunks) * size_of(type);
  std::vector<const std::byte*> sources(job.sources, job.sources + Combination::kInlineSources);
  sources.resize(job.count);
  if (job.count > Combination::kInlineSources) {
    const std::size_t size = job.count * sizeof(sources[0]);
    std::memcpy(static_cast<void*>(sources.data()),
                fake::resolve(static_cast<const void*>(job.table), size, device), size);
  }
  for (const std::byte*& source : sources) source = fake::resolve(source, bytes, device);
  std::copy_n(sources.begin(), std::min(job.count, Combination::kInlineSources), job.sources);
  job.table = sources.data();
  job.target = fake::resolve(job.target, bytes, device);
  const auto run = find_instance<Threads>(type, op);
  // A real grid also has idle threads after the last.
  for (std::size_t thread = 0; thread < job.threads + 3; ++thread) run(job, thread);
}

}  // namespace

hipError_t launch(const Combination& combination, DataType type, ReduceOp op, hipStream_t stream) {
  int device = 0;
  hipGetDevice(&device);
  const hipError_t status = fake::begin_launch();
  if (status == hipSuccess) fake::enqueue(stream, [=] { run_grid(combination, type, op, device); });
  return status;
}

void copy_slowly(void* to, const void* from, std::size_t bytes, hipStream_t stream) {
  using std::chrono::steady_clock;
  const auto start = steady_clock::now() + std::chrono::milliseconds(200);
  fake::enqueue(
      stream, [=] { std::memcpy(fake::resolve(to, bytes), fake::resolve(from, bytes), bytes); },
      [=] { return steady_clock::now() >= start; });
}

}  // namespace gloo_rocm
