// Prints how long the host takes to queue a call through RCCL's API and through the C++ API.
//
// Two ranks are threads on GPU 0. They take the two APIs in turns, each for a burst of calls that
// the stream's queue can hold, and the median over all bursts is printed.

#include <rccl/rccl.h>

#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <thread>
#include <vector>

#include "gloo_rocm/gloo_rocm.h"
#include "gloo_rocm/tools.h"

namespace gloo_rocm {
namespace {

constexpr int kRanks = 2;
constexpr int kBursts = 201;
constexpr int kCallsPerBurst = 100;
constexpr std::size_t kCount = 1024;

void check(ncclResult_t result) {
  if (result != ncclSuccess) throw Error(ncclGetLastError(nullptr));
}

class OverheadRank {
 public:
  OverheadRank(int rank, const GroupId& id, const ncclUniqueId& unique_id, std::barrier<>& barrier)
      : rank_(rank),
        barrier_(barrier),
        comm_(PendingCommunicator(id, {.rank = rank, .size = kRanks}).take()) {
    comm_.prepare_gpu(0);
    check(ncclCommInitRank(&handle_, kRanks, unique_id, rank));
  }

  void run() {
    const int peer = 1 - rank_;
    const Buffer input = Buffer(input_.get(), kCount, DataType::float32).on_device(stream_.get());
    const Buffer output = Buffer(output_.get(), kCount, DataType::float32).on_device(stream_.get());
    const auto stream = static_cast<gloo_rocm_stream_t>(stream_.get());
    const auto allreduce = [&] {
      check(
          ncclAllReduce(input.data(), output.data(), kCount, ncclFloat, ncclSum, handle_, stream));
    };
    const auto send = [&] {
      check(ncclSend(input.data(), kCount, ncclFloat, peer, handle_, stream));
    };
    const auto recv = [&] {
      check(ncclRecv(output.data(), kCount, ncclFloat, peer, handle_, stream));
    };
    const auto grouped = [](auto... calls) {
      return [=] {
        check(ncclGroupStart());
        (calls(), ...);
        check(ncclGroupEnd());
      };
    };
    const auto own_allreduce = [&] { comm_.enqueue().allreduce(input, output); };

    compare("allreduce", own_allreduce, allreduce);
    compare("allreduce in a group", own_allreduce, grouped(allreduce));
    compare(
        "send, or recv",
        [&] {
          rank_ == 0 ? comm_.enqueue().send(input, peer) : comm_.enqueue().recv(output, peer);
        },
        [&] { rank_ == 0 ? send() : recv(); });
    compare(
        "recv and send in a group",
        [&] {
          enqueue_batch(std::array{BatchedMessage::recv(comm_, output, peer),
                                   BatchedMessage::send(comm_, input, peer)});
        },
        grouped(recv, send));
    check(ncclCommDestroy(handle_));
  }

 private:
  double time_burst(const std::function<void()>& call) {
    barrier_.arrive_and_wait();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCallsPerBurst; ++i) call();
    const std::chrono::duration<double, std::micro> taken =
        std::chrono::steady_clock::now() - start;
    gpu_.synchronize(0, stream_.get());
    return taken.count() / kCallsPerBurst;
  }

  void compare(const char* name, const std::function<void()>& own,
               const std::function<void()>& through_rccl) {
    std::array<std::vector<double>, 2> times;
    for (int burst = 0; burst < kBursts; ++burst) {
      times[0].push_back(time_burst(own));
      times[1].push_back(time_burst(through_rccl));
    }
    comm_.check();
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(handle_, &state));
    check(state);
    for (std::vector<double>& each : times) std::ranges::sort(each);
    const double plain = times[0][kBursts / 2];
    const double wrapped = times[1][kBursts / 2];
    if (rank_ == 0)
      std::printf("%-26s %8.2f %8.2f %+8.2f\n", name, plain, wrapped, wrapped - plain);
    barrier_.arrive_and_wait();
  }

  const int rank_;
  std::barrier<>& barrier_;
  const tools::GpuRuntime& gpu_ = tools::gpu_runtime();
  const std::shared_ptr<void> stream_ = gpu_.make_stream(0);
  const std::shared_ptr<void> input_ = gpu_.allocate(0, kCount * sizeof(float));
  const std::shared_ptr<void> output_ = gpu_.allocate(0, kCount * sizeof(float));
  Communicator comm_;
  ncclComm_t handle_ = nullptr;
};

// The other rank would wait at the barrier for ever.
[[noreturn]] void fail(const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  std::_Exit(1);
}

}  // namespace
}  // namespace gloo_rocm

int main() try {
  using namespace gloo_rocm;  // NOLINT(google-build-using-namespace)
  tools::gpu_runtime().device_count();
  const GroupId id = GroupId::create();
  ncclUniqueId unique_id{};
  check(ncclGetUniqueId(&unique_id));
  std::barrier barrier(kRanks);
  std::printf("%-26s %8s %8s %8s\n", "Microseconds per call", "C++", "RCCL", "more");
  std::vector<std::jthread> ranks;
  for (int rank = 0; rank < kRanks; ++rank) {
    ranks.emplace_back([&, rank] {
      try {
        OverheadRank(rank, id, unique_id, barrier).run();
      } catch (const std::exception& error) {
        fail(error);
      }
    });
  }
} catch (const std::exception& error) {
  gloo_rocm::fail(error);
}
