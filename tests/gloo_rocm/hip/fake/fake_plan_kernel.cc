// The kernels of enqueued calls on the fake runtime. Each block is one thread of the CPU.

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "gloo_rocm/hip/message_kernel.h"
#include "gloo_rocm/hip/plan_kernel.h"
#include "gloo_rocm/hip/premultiply_kernel.h"
#include "gloo_rocm/hip/process.h"
#include "tests/gloo_rocm/hip/fake/fake_state.h"

namespace gloo_rocm {
namespace {

// hip/gpu_block.h says what each function promises. Every access orders memory here, because the
// thread sanitizer knows no fences. The interpreter in amd_isa/ checks the real orderings.
struct CpuBlock {
  static constexpr unsigned kThreads = 1;
  static constexpr unsigned kPollsPerCheck = 16;
  static inline thread_local unsigned number = 0;

  static unsigned thread() { return 0; }
  static unsigned channel() { return number; }

  template <class T>
  static T* reach(T* address, std::size_t bytes = sizeof(T)) {
    return reinterpret_cast<T*>(
        fake::resolve(static_cast<const void*>(address), bytes, fake::current_device));
  }

  static void barrier() {}
  static void warp_barrier() {}
  static void finish_writes() {}
  static void after_poll() {}
  static void fence_within_gpu() {}
  static void pause() { std::this_thread::sleep_for(std::chrono::microseconds(20)); }

  template <class T>
  static T read(const T* word) {
    return std::atomic_ref(*const_cast<T*>(word)).load();
  }
  template <class T>
  static void write(T* word, T value) {
    std::atomic_ref(*word).store(value);
  }
  template <class T>
  static void signal(T* word, T value) {
    write(word, value);
  }
  template <class T>
  static T poll(const T* word) {
    return read(word);
  }
  static std::uint64_t exchange(std::uint64_t* word, std::uint64_t expected,
                                std::uint64_t desired) {
    std::atomic_ref(*word).compare_exchange_strong(expected, desired);
    return expected;
  }
  static std::uint32_t add(std::uint32_t* word, std::uint32_t amount) {
    return std::atomic_ref(*word).fetch_add(amount);
  }
};

struct PremultiplyThreads {
  template <class T, ReduceOp op>
  static auto instance() -> decltype(&premultiply<CpuBlock, float>) {
    if constexpr (kCanPremultiply<T, op>) return premultiply<CpuBlock, KernelElement<T>>;
    return nullptr;
  }
};

}  // namespace

hipError_t launch(const PlanArguments& arguments, unsigned channels, hipStream_t stream) {
  return fake::launch_blocks(stream, channels, [arguments](unsigned block) {
    CpuBlock::number = block;
    PlanShared shared{};
    PlanChannel<CpuBlock>(arguments, shared).run();
  });
}

hipError_t launch(const MessageArguments& arguments, hipStream_t stream) {
  return fake::launch_blocks(stream, arguments.channels, [arguments](unsigned block) {
    CpuBlock::number = block;
    MessageShared shared{};
    MessageChannel<CpuBlock>(arguments, shared).run();
  });
}

hipError_t launch(const BatchArguments& arguments, hipStream_t stream) {
  return fake::launch_blocks(
      stream, arguments.lanes * arguments.channels, [arguments](unsigned block) {
        CpuBlock::number = block % arguments.channels;
        LaneShared shared{};
        run_lane<CpuBlock>(arguments.first[block / arguments.channels], shared);
      });
}

hipError_t launch(const PremultiplyArguments& arguments, hipStream_t stream) {
  return fake::launch_blocks(stream, 1, [arguments](unsigned /*block*/) {
    const auto run = Dispatch<PremultiplyThreads>::find(arguments.type, ReduceOp::product);
    for (unsigned share = 0; share < arguments.shares; ++share) {
      // A real grid also has idle threads after the last.
      for (std::size_t thread = 0; thread < premultiply_threads(arguments) + 3; ++thread)
        run(arguments, share, thread);
    }
  });
}

// Real processes have a fake runtime each, and cannot reach each other's memory.
std::uint64_t process_stamp() {
  return static_cast<std::uint64_t>(::getpid()) << 32 |
         (fake::Locked()->machine.has_one_process ? 0 : fake::current_device);
}

bool are_processes_time_sliced() {
  return fake::Locked()->machine.is_time_sliced;
}

}  // namespace gloo_rocm
