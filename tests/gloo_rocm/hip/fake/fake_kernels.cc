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

void run_grid(KernelArguments args, DataType type, ReduceOp op, int device) {
  const std::size_t bytes = args.packs * sizeof(Pack) + (args.threads - args.packs) * size_of(type);
  std::vector<const std::byte*> sources(args.sources,
                                        args.sources + KernelArguments::kInlineSources);
  sources.resize(args.count);
  if (args.count > KernelArguments::kInlineSources) {
    const std::size_t size = args.count * sizeof(sources[0]);
    std::memcpy(static_cast<void*>(sources.data()),
                fake::resolve(static_cast<const void*>(args.table), size, device), size);
  }
  for (const std::byte*& source : sources) source = fake::resolve(source, bytes, device);
  std::copy_n(sources.begin(), std::min(args.count, KernelArguments::kInlineSources), args.sources);
  args.table = sources.data();
  args.target = fake::resolve(args.target, bytes, device);
  const auto run = Dispatch<Threads>::find(type, op);
  // A real grid also has idle threads after the last.
  for (std::size_t thread = 0; thread < args.threads + 3; ++thread) run(args, thread);
}

}  // namespace

hipError_t launch(const KernelArguments& arguments, DataType type, ReduceOp op,
                  hipStream_t stream) {
  int device = 0;
  hipGetDevice(&device);
  const hipError_t status = fake::begin_launch();
  if (status == hipSuccess) fake::enqueue(stream, [=] { run_grid(arguments, type, op, device); });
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
