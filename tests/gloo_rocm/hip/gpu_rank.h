// Ranks that enqueue their calls, on the fake runtime or on a GPU.
//
// Ranks that are threads on one GPU wait for each other on that GPU. So while one rank's call is
// queued and another's is not, no rank may do what waits for the whole GPU: allocate, free, load a
// kernel, or make or destroy a graph. A rank therefore gets its memory and streams at the start,
// and the ranks meet around all other such steps.
#pragma once

#include <barrier>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "tests/gloo_rocm/hip/gpu_memory.h"
#include "tests/gloo_rocm/oracle.h"

namespace gloo_rocm {

#if defined(GLOO_ROCM_FAKE_HIP)
inline constexpr bool kIsGpuReal = false;
#else
inline constexpr bool kIsGpuReal = true;
#endif

/// Where the ranks of a group are, and what they have.
struct GroupLayout {
  const char* name = "shm";
  Options options{};
  int ranks_per_host = 0;  ///< With 0, all are on one host. Other hosts are only pretended.
  int streams = 2;
  std::size_t memory_bytes = 8 << 20;
  bool sets_up = true;  ///< Whether the first enqueued collective is made before the test's body.
};

inline const GroupLayout kOneHost{};
inline const GroupLayout kWithoutIpc{"without_ipc", {.gpu_ipc = false}};
inline const GroupLayout kOverTcp{"tcp", {.transport = Transport::tcp}};
inline const GroupLayout kOverFabric{"fabric", {.transport = Transport::fabric}};
inline const GroupLayout kOverRails{"rails", {.transport = Transport::tcp, .rails = 3}};
inline const GroupLayout kTwoPerHost{.name = "two_per_host", .ranks_per_host = 2};

/// A part of a rank's device memory, which is read and written in the order of one stream.
class GpuArray final : public TestMemory {
 public:
  /// Queues an upload of `bytes`.
  GpuArray(std::byte* device, std::byte* pinned, hipStream_t stream, const reference::Bytes& bytes)
      : device_(device), pinned_(pinned), size_(bytes.size()), stream_(stream) {
    write(bytes);
  }

  std::byte* data() const { return device_; }
  Buffer view(std::size_t offset, std::size_t count, DataType type) override {
    return Buffer(device_ + offset, count, type).on_device(stream_);
  }
  Buffer all(DataType type = DataType::uint8) { return view(0, size_ / size_of(type), type); }

  /// Queues an upload. The previous upload must have ended.
  void write(const reference::Bytes& bytes);

  /// Waits for the stream, and for nothing else.
  reference::Bytes read() override;

 private:
  std::byte* device_;
  std::byte* pinned_;
  std::size_t size_;
  hipStream_t stream_;
};

/// What the ranks of one process share.
struct GpuGroup {
  GpuGroup(int size, int threads, const GroupLayout& layout);

  GroupLayout layout;
  std::barrier<> barrier;
  std::mutex oracle_mutex;
  Oracle oracle;
};

class GpuRank {
 public:
  /// Uses the thread's current GPU.
  GpuRank(GpuGroup& group, const Options& options);
  GpuRank(const GpuRank&) = delete;
  GpuRank& operator=(const GpuRank&) = delete;
  ~GpuRank();

  int rank() const { return rank_; }
  int size() const { return size_; }
  Communicator& comm() { return *comm_; }
  void destroy_communicator() { comm_.reset(); }
  hipStream_t stream(int index = 0) const { return streams_.at(index).get(); }
  int streams() const { return group_.layout.streams; }

  /// Waits for the other threads of the group.
  void meet() { group_.barrier.arrive_and_wait(); }

  /// Waits for this rank's streams.
  void drain() const;

  /// Makes a communicator's first enqueued collective while no rank has work on the GPU.
  void set_up(Communicator& comm);

  /// Queues an upload to memory that has not been handed out since the last reuse_memory().
  GpuArray upload(const reference::Bytes& bytes, int stream_index = 0);
  GpuArray filled(std::size_t bytes, int value, int stream_index = 0);

  /// Waits for this rank's streams. The same uploads then get the same addresses again.
  void reuse_memory();

  RankData data_for(const Scenario& scenario, int turn);
  Upload uploader(int stream_index = 0);
  std::unique_ptr<PreparedCall> prepare(const Scenario& scenario, int turn, int stream_index = 0);

  /// Enqueues each scenario, on each stream in turn, and checks it.
  void play(const std::vector<Scenario>& scenarios);

  /// Captures stream 0, and returns what queues a replay there. All ranks call this together, and
  /// the graph lasts as long as the rank.
  std::function<void()> capture(const std::function<void()>& body);

  /// Enqueues an allreduce of bytes that depend on `round`, and checks the sum.
  void expect_sum(Communicator& comm, std::size_t bytes, int round = 0);

 private:
  GpuGroup& group_;
  int rank_;
  int size_;
  std::vector<GpuStream> streams_;
  PinnedMemory pinned_;
  DeviceMemory memory_;
  std::size_t used_ = 0;
  std::vector<std::function<void()>> graphs_;
  std::optional<Communicator> comm_;
};

/// Turns that differ by a multiple of this give a scenario other data in the same shape.
inline constexpr int kTurnsPerShape = 840;

/// So that a hang costs little of a GPU's time. The fake runtime may be slowed by a sanitizer.
inline constexpr std::chrono::seconds kGpuTimeout{kIsGpuReal ? 10 : 30};

inline reference::Bytes bytes_of(std::size_t size, int value) {
  return {size, static_cast<std::byte>(value)};
}

inline bool is_busy(hipStream_t stream) {
  const hipError_t status = hipStreamQuery(stream);
  forget_not_ready();
  return status == hipErrorNotReady;
}

/// Runs `body` on a thread for each rank. The ranks take the GPUs in turn.
void run_gpu_ranks(int size, const GroupLayout& layout, const std::function<void(GpuRank&)>& body);

/// Is skipped without a GPU. On the fake runtime it has 8 GPUs, and fails over a leak.
class EnqueueTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;
};

class EnqueueTestPerLayout : public EnqueueTest, public testing::WithParamInterface<GroupLayout> {
 protected:
  void SetUp() override {
    EnqueueTest::SetUp();
    if (GetParam().options.transport == Transport::fabric && !GLOO_ROCM_HAS_FABRIC)
      GTEST_SKIP() << "libfabric is not built in";
  }
};

#define GLOO_ROCM_FOR_LAYOUTS(suite, ...)                         \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(__VA_ARGS__), \
                           [](const auto& test) { return std::string(test.param.name); })

inline void PrintTo(const GroupLayout& layout, std::ostream* out) {
  *out << layout.name;
}

}  // namespace gloo_rocm
