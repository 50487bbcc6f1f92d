// Calls on a GPU that is held up by a kernel which does not end, or that has failed.

#include <array>
#include <atomic>
#include <barrier>
#include <cstdlib>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "tests/fixtures/eventually.h"
#include "tests/fixtures/process.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/hip/fake/fake_runtime.h"
#include "tests/gloo_rocm/hip/gpu_memory.h"
#include "tests/gloo_rocm/hip/slow_copy.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;
using namespace std::chrono_literals;

// Holds up its queue until it is released or destroyed.
class StuckKernel {
 public:
  StuckKernel() = default;
  StuckKernel(const StuckKernel&) = delete;
  StuckKernel& operator=(const StuckKernel&) = delete;
  ~StuckKernel() { release(); }

  void queue_on(hipStream_t stream) const {
    fake::enqueue(
        stream, [] {},
        [state = state_] {
          state->has_started = true;
          return state->is_released.load();
        });
  }
  bool has_started() const { return state_->has_started; }
  void release() const { state_->is_released = true; }

 private:
  struct State {
    std::atomic<bool> has_started = false;
    std::atomic<bool> is_released = false;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

class StuckGpu : public testing::Test {
 protected:
  void TearDown() override { clear(); }

  // A failed communicator may have left a thread behind to free its memory.
  static void clear() {
    EXPECT_TRUE(eventually([] { return library_threads() == 0; }));
    fake::clear();
  }

  // What the GPU holds now, whatever is queued.
  static Bytes peek(const GpuMemory& memory, std::size_t bytes) {
    const std::byte* contents = fake::resolve(memory.data(), bytes);
    return {contents, contents + bytes};
  }

  static bool has_drained() {
    return eventually([] { return fake::usage().queued == 0; });
  }

  static bool has_ended(const Work& work) {
    return eventually([&work] { return work.is_done(); });
  }

  // The call's own stream is clear, but another stream's kernel comes right after its mark.
  static Work copy_behind(const StuckKernel& foreign, Communicator& comm, GpuMemory& input,
                          GpuMemory& output, std::size_t bytes, const CallOptions& options = {}) {
    const StuckKernel producer;
    producer.queue_on(input.stream());
    Work work = comm.async().allreduce(input.view(0, bytes, DataType::uint8),
                                       output.view(0, bytes, DataType::uint8), {}, options);
    foreign.queue_on(nullptr);
    return work;
  }
};

TEST_F(StuckGpu, CallsDoNotQueueBehindTheProgramsCompute) {
  fake::reset({.has_one_queue_per_priority = true});
  run_ranks(1, {}, [](Communicator& comm) {
    GpuMemory input(Bytes(8, std::byte{1}));
    GpuMemory output(Bytes(8));
    const StuckKernel foreign;
    ASSERT_TRUE(has_ended(copy_behind(foreign, comm, input, output, 8)));
    EXPECT_EQ(peek(output, 8), Bytes(8, std::byte{1}));
  });
}

TEST_F(StuckGpu, ACallBehindAnotherStreamsKernelTimesOutAndNeverWritesLater) {
  fake::reset({.has_one_queue = true});
  for (const std::size_t bytes : {8, 1 << 20}) {
    GpuMemory input(Bytes(bytes, std::byte{1}));
    GpuMemory output{Bytes(bytes)};
    const StuckKernel foreign;
    run_ranks(1, {}, [&](Communicator& comm) {
      // A new workspace would be stuck before it could queue a kernel.
      comm.allreduce(output.view(0, bytes, DataType::uint8));
      const Work work = copy_behind(foreign, comm, input, output, bytes, {.timeout = 50ms});
      if (!has_ended(work)) return ADD_FAILURE() << "the timeout does not fire", foreign.release();
      EXPECT_THAT_CALL([&] { work.wait(); }, throws_saying<TimeoutError>("for its GPU"));
    });
    foreign.release();
    ASSERT_TRUE(has_drained());
    EXPECT_TRUE(output.read() == Bytes(bytes));
  }
}

TEST_F(StuckGpu, AFirstCallTimesOutWhileLoadingTheKernelsWaitsForTheGpu) {
  fake::reset({.loading_waits = true});
  GpuMemory input(Bytes(8, std::byte{1}));
  GpuMemory output(Bytes(8));
  const StuckKernel foreign;
  run_ranks(1, {}, [&](Communicator& comm) {
    const Work work = copy_behind(foreign, comm, input, output, 8, {.timeout = 50ms});
    if (!has_ended(work)) ADD_FAILURE() << "the timeout does not fire";
    foreign.release();
    EXPECT_THAT_CALL([&] { work.wait(); }, throws_saying<TimeoutError>("for its GPU"));
  });
  EXPECT_EQ(output.read(), Bytes(8));
}

struct StuckCall {
  const char* name;
  std::size_t bytes;
  bool is_message = false;
  bool uses_ipc = false;
  bool is_set_up = false;
};

class StuckAnywhere : public StuckGpu, public testing::WithParamInterface<StuckCall> {};
INSTANTIATE_TEST_SUITE_P(
    , StuckAnywhere,
    testing::Values(StuckCall{"small", 8}, StuckCall{"staged", 200'000},
                    StuckCall{.name = "setup", .bytes = 200'000, .uses_ipc = true},
                    StuckCall{
                        .name = "windows", .bytes = 200'000, .uses_ipc = true, .is_set_up = true},
                    StuckCall{"message", 300'000, /*is_message=*/true}),
    [](const auto& each) { return each.param.name; });

// The other stream's kernel comes after the library's first command, then after its second, and so
// on, until the call ends first. A kernel that yields may be launched any number of times.
TEST_P(StuckAnywhere, AnAbortEndsTheCallAndItsBuffersStayAsTheyAre) {
  const auto [name, bytes, is_message, uses_ipc, is_set_up] = GetParam();
  int aborted_calls = 0;
  for (int position = 1;
       aborted_calls == position - 1 && (!uses_ipc || position <= (is_set_up ? 3 : 12));
       ++position) {
    clear();
    fake::reset({.has_one_queue = true});
    std::array data{GpuMemory(Bytes(bytes, std::byte{1})), GpuMemory(Bytes(bytes, std::byte{2}))};
    const StuckKernel foreign;
    std::atomic<int> commands = 0;
    std::barrier start(2, [&]() noexcept {
      fake::after_each_command([&] {
        if (++commands == position) foreign.queue_on(nullptr);
      });
    });
    std::atomic<int> settled_ranks = 0;
    std::atomic<bool> has_aborted = false;
    run_ranks(2, {.gpu_ipc = uses_ipc},
              [&, count = bytes, sends = is_message, warms_up = is_set_up](Communicator& comm) {
                const Buffer buffer = data[comm.rank()].view(0, count, DataType::uint8);
                if (warms_up) comm.allreduce(buffer);
                start.arrive_and_wait();
                const Work work = !sends             ? comm.async().allreduce(buffer)
                                  : comm.rank() == 0 ? comm.async().send(buffer, 1)
                                                     : comm.async().recv(buffer, 0);
                EXPECT_TRUE(eventually([&] { return work.is_done() || foreign.has_started(); }));
                // Until the other rank has settled too, its commands may still bring in the kernel.
                ++settled_ranks;
                EXPECT_TRUE(eventually([&] { return settled_ranks == 2; }));
                if (commands < position) return;
                has_aborted = true;
                comm.abort();
                if (!has_ended(work))
                  ADD_FAILURE() << "stuck after command " << position, foreign.release();
              });
    fake::after_each_command(nullptr);
    aborted_calls += has_aborted ? 1 : 0;
    const std::array at_the_end{peek(data[0], bytes), peek(data[1], bytes)};
    foreign.release();
    ASSERT_TRUE(has_drained());
    for (const int rank : {0, 1})
      EXPECT_TRUE(data[rank].read() == at_the_end[rank]) << "stuck after command " << position;
  }
  EXPECT_GE(aborted_calls, is_set_up ? 2 : 4);
}

TEST_F(StuckGpu, WhatFailedCallsLeaveBehindIsUsedAgainAndThenFreed) {
  fake::reset({.has_one_queue = true});
  std::vector<fake::Usage> seen;
  std::atomic<bool> has_queued_work = false;
  {
    GpuMemory input(Bytes(8, std::byte{1}));
    GpuMemory output(Bytes(8));
    fake::after_each_command([&] { has_queued_work = true; });
    for (int round = 0; round < 3; ++round) {
      const StuckKernel foreign;
      run_ranks(1, {}, [&](Communicator& comm) {
        has_queued_work = false;
        Work last = copy_behind(foreign, comm, input, output, 8);
        for (int call = 0; call < 600; ++call)
          last = comm.async().allreduce(output.view(0, 8, DataType::uint8));
        EXPECT_TRUE(eventually([&] { return has_queued_work.load(); }));
        comm.abort();
        if (!has_ended(last))
          ADD_FAILURE() << "the abort does not end the calls", foreign.release();
        seen.push_back(fake::usage());
      });
      foreign.release();
      ASSERT_TRUE(has_drained());
    }
    fake::after_each_command(nullptr);
    run_ranks(1, {}, [&](Communicator& comm) {
      comm.allreduce(input.view(0, 8, DataType::uint8), output.view(0, 8, DataType::uint8));
    });
    EXPECT_EQ(output.read(), Bytes(8, std::byte{1}));
  }
  EXPECT_EQ(seen[2].allocations, seen[0].allocations);
  EXPECT_EQ(seen[2].streams, seen[0].streams);
  EXPECT_EQ(fake::usage().pinned_bytes + fake::usage().device_bytes, 0);
}

TEST_F(StuckGpu, AStreamThatNeverFinishesTimesOutWithNothingLeftQueued) {
  fake::reset();
  run_ranks(1, {}, [](Communicator& comm) {
    GpuMemory input(Bytes(8, std::byte{1}));
    GpuMemory output(Bytes(8));
    const StuckKernel producer;
    producer.queue_on(input.stream());
    EXPECT_THAT_CALL(
        [&] {
          comm.allreduce(input.view(0, 8, DataType::uint8), output.view(0, 8, DataType::uint8),
                         ReduceOp::sum, {.timeout = 30ms});
        },
        throws_saying<TimeoutError>("for its GPU"));
    producer.release();
    input.read();
    EXPECT_EQ(output.read(), Bytes(8));
    EXPECT_EQ(fake::usage().queued, 0);
  });
}

TEST_F(StuckGpu, AnAbortWaitsForAKernelThatHasStarted) {
  std::atomic<bool> has_started = false;
  fake::reset({.on_kernel_start = [&] { has_started = true, std::this_thread::sleep_for(100ms); }});
  run_ranks(1, {}, [&](Communicator& comm) {
    GpuMemory input(Bytes(8, std::byte{1}));
    GpuMemory output(Bytes(8));
    const Work work = comm.async().allreduce(input.view(0, 8, DataType::uint8),
                                             output.view(0, 8, DataType::uint8));
    ASSERT_TRUE(eventually([&] { return has_started.load(); }));
    comm.abort();
    ASSERT_TRUE(has_ended(work));
    EXPECT_EQ(peek(output, 8), Bytes(8, std::byte{1}));
  });
}

// The parts of the IPC workspace that were allocated cannot be freed while the GPU is stuck.
TEST_F(StuckGpu, AWorkspaceThatCannotBeMadeDoesNotHoldUpTheCall) {
  fake::reset({.ipc = fake::Ipc::cannot_export});
  constexpr std::size_t kBytes = 1 << 20;
  std::array data{GpuMemory(Bytes(kBytes, std::byte{1})), GpuMemory(Bytes(kBytes, std::byte{2}))};
  const StuckKernel foreign;
  foreign.queue_on(nullptr);
  std::barrier together(2);
  run_ranks(2, {}, [&](Communicator& comm) {
    std::atomic<bool> is_done = false;
    const std::jthread caller([&] {
      comm.allreduce(data[comm.rank()].view(0, kBytes, DataType::uint8));
      is_done = true;
    });
    EXPECT_TRUE(eventually([&] { return is_done.load(); }));
    together.arrive_and_wait();
    foreign.release();
  });
  EXPECT_TRUE(data[0].read() == Bytes(kBytes, std::byte{3}));
}

// If the root failed meanwhile, its next call could overwrite the area that the others are reading.
TEST_F(StuckGpu, NoReaderOfAnIpcAreaSucceedsBeforeItsOwner) {
  fake::reset(
      {.architectures = {"gfx90a", "gfx90a", "gfx90a"}, .has_one_queue_per_priority = true});
  constexpr std::size_t kBytes = 1 << 20;
  const StuckKernel foreign;
  run_ranks(3, {}, [&](Communicator& comm) {
    const CurrentDevice own(comm.rank());
    GpuMemory first{Bytes(kBytes)};
    GpuMemory data(Bytes(kBytes, std::byte(comm.rank())));
    data.read();
    comm.allreduce(first.view(0, kBytes, DataType::uint8));
    const GpuStream urgent = make_stream();
    if (comm.rank() == 2) foreign.queue_on(urgent.get());
    const Work work = comm.async().broadcast(data.view(0, kBytes, DataType::uint8), 0,
                                             {.algorithm = Algorithm::direct});
    if (comm.rank() == 1) {
      EXPECT_FALSE(work.wait_for(200ms));
      foreign.release();
    }
    work.wait();
    EXPECT_TRUE(data.read() == Bytes(kBytes));
  });
}

// None of the library's work is stuck, but freeing its memory waits for the whole GPU.
TEST_F(StuckGpu, ACommunicatorCanBeDestroyedAndFreesItsMemoryLater) {
  fake::reset();
  GpuMemory data(Bytes(8));
  const fake::Usage buffers = fake::usage();
  const StuckKernel foreign;
  std::optional<Communicator> comm(std::in_place, Options{.rank = 0, .size = 1});
  comm->allreduce(data.view(0, 8, DataType::uint8));
  foreign.queue_on(nullptr);
  std::atomic<bool> is_destroyed = false;
  const std::jthread destroyer([&] { comm.reset(), is_destroyed = true; });
  EXPECT_TRUE(eventually([&] { return is_destroyed.load(); }));
  EXPECT_GT(fake::usage().pinned_bytes, buffers.pinned_bytes);
  foreign.release();
  // A list of the threads can miss one while another ends, so the count alone is not enough.
  ASSERT_TRUE(eventually([&] {
    const fake::Usage now = fake::usage();
    return library_threads() == 0 && now.pinned_bytes == buffers.pinned_bytes &&
           now.device_bytes == buffers.device_bytes;
  }));
}

TEST_F(StuckGpu, TheRuntimeIsNotTornDownWhileMemoryIsAboutToBeFreed) {
  const auto destroy_and_exit = [] {
    fake::reset();
    // This handler stands for the runtime's own, which are registered before the library's.
    if (std::atexit([] { std::_Exit(fake::usage().pinned_bytes == 8 ? 0 : 1); }) != 0) return;
    GpuMemory data(Bytes(8));
    const StuckKernel foreign;
    run_ranks(1, {}, [&](Communicator& comm) {
      comm.allreduce(data.view(0, 8, DataType::uint8));
      foreign.queue_on(nullptr);
    });
    copy_slowly(data.data(), data.data() + 4, 4, nullptr);
    foreign.release();
    std::exit(2);  // NOLINT(concurrency-mt-unsafe): that is what is being tested.
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(destroy_and_exit(), testing::ExitedWithCode(0), "");
}

TEST_F(StuckGpu, AFaultOfTheCallersKernelIsReportedWithoutWaitingForTheTimeout) {
  fake::reset();
  run_ranks(1, {}, [](Communicator& comm) {
    GpuMemory data(Bytes(8));
    const StuckKernel producer;
    producer.queue_on(data.stream());
    const Work work = comm.async().allreduce(data.view(0, 8, DataType::uint8));
    fake::break_gpus();
    ASSERT_TRUE(has_ended(work));
    EXPECT_THAT_CALL([&] { work.wait(); }, throws_saying<DeviceError>("launch failure"));
  });
}

}  // namespace
}  // namespace gloo_rocm
