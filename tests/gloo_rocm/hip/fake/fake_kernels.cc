// The kernels' own thread functions, run thread by thread on the fake runtime's queue.

#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <optional>

#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/hip/resources.h"
#include "gloo_rocm/reduce/dispatch.h"
#include "tests/gloo_rocm/hip/fake/fake_state.h"
#include "tests/gloo_rocm/hip/slow_copy.h"

namespace gloo_rocm {
namespace {

struct Threads {
  template <class T, ReduceOp op>
  static auto instance() {
    return run_thread<KernelElement<T>, op>;
  }
};

bool is_grid_cancelled(CancelToken token, int device) {
  token.state = reinterpret_cast<CancelState*>(fake::resolve(token.state, sizeof(CancelState)));
  token.verdict =
      reinterpret_cast<std::uint64_t*>(fake::resolve(token.verdict, sizeof *token.verdict, device));
  if (is_cancelled(token, /*is_first_block=*/true)) return true;
  if (const auto action = fake::Locked()->machine.on_kernel_start) action();
  return false;
}

void run_grid(const CopyArguments& args, int device) {
  if (is_grid_cancelled(args.token, device)) return;
  for (const auto& [to, from, bytes] : std::span(args.copies, args.count)) {
    const Copy copy{fake::resolve(to, bytes, device), fake::resolve(from, bytes, device), bytes};
    for (std::size_t thread = 0; thread < copy.threads() + 3; ++thread) run_thread(copy, thread);
  }
}

void run_grid(KernelArguments args, DataType type, ReduceOp op, int device) {
  if (is_grid_cancelled(args.token, device)) return;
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

void load_kernels() {
  fake::Locked runtime;
  const int device = fake::current_device;
  if (runtime->machine.loading_waits && !runtime->gpus_with_kernels.contains(device))
    runtime.wait([&] { return runtime->queues.empty(); });
  runtime->gpus_with_kernels.insert(device);
}

hipError_t launch(const KernelArguments& arguments, DataType type, ReduceOp op,
                  hipStream_t stream) {
  ++fake::Locked()->usage.reductions;
  return fake::launch(stream,
                      [=, device = current_gpu()] { run_grid(arguments, type, op, device); });
}

hipError_t launch(const CopyArguments& arguments, hipStream_t stream) {
  return fake::launch(stream, [=, device = current_gpu()] { run_grid(arguments, device); });
}

void copy_slowly(void* to, const void* from, std::size_t bytes, hipStream_t stream) {
  using std::chrono::steady_clock;
  const auto reached = std::make_shared<std::optional<steady_clock::time_point>>();
  fake::enqueue(
      stream, [=] { std::memcpy(fake::resolve(to, bytes), fake::resolve(from, bytes), bytes); },
      [=] {
        const steady_clock::time_point now = steady_clock::now();
        *reached = reached->value_or(now);
        return now - reached->value() >= std::chrono::milliseconds(200);
      });
}

}  // namespace gloo_rocm
