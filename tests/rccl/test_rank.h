// A rank of a test, with its memory, its streams and its communicators.
//
// The rules at the top of tests/gloo_rocm/hip/gpu_rank.h hold here too. Making or ending a
// communicator allocates or frees, so the ranks settle() between that and their calls.
#pragma once

#include <barrier>
#include <chrono>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "tests/fixtures/reference.h"
#include "tests/rccl/platform.h"

/// Expects this result, and these words in ncclGetLastError. It gives whether both are there.
#define EXPECT_ERROR(call, result, words) \
  ::gloo_rocm::expect_result(call, result, words, __FILE__, __LINE__)
#define EXPECT_OK(call) EXPECT_ERROR(call, ncclSuccess, "")
#define ASSERT_OK(call) ASSERT_TRUE(EXPECT_OK(call))

namespace gloo_rocm {

using reference::Bytes;

bool expect_result(ncclResult_t actual, ncclResult_t expected, std::string_view words,
                   const char* file, int line);

/// A part of a rank's memory, which is read and written in the order of one stream.
struct Array {
  /// Queues an upload. The previous upload must have ended.
  void write(const Bytes& bytes) const;

  /// Waits for the stream, and for nothing else.
  Bytes read() const;

  std::byte* data;
  std::byte* pinned;
  std::size_t size;
  int gpu;
  platform::Stream stream;
};

inline constexpr std::size_t kUsualMemory = 1 << 20;

/// What has ended within this time has not been ended by GLOO_ROCM_TIMEOUT.
inline constexpr std::chrono::seconds kLessThanTimeout{9};

class TestRank {
 public:
  /// Without a `barrier`, one thread has all ranks.
  TestRank(int rank, int size, std::size_t memory_bytes = kUsualMemory,
           std::barrier<>* barrier = nullptr);
  TestRank(const TestRank&) = delete;
  TestRank& operator=(const TestRank&) = delete;

  /// Destroys the communicators that are not null.
  ~TestRank();

  int rank() const { return rank_; }
  int size() const { return size_; }
  int next() const { return (rank_ + 1) % size_; }
  int previous() const { return (rank_ + size_ - 1) % size_; }
  int gpu() const { return platform::gpu_of(rank_); }
  bool has_gpu() const { return gpu() >= 0; }
  platform::Stream stream(int index = 0) const;

  ncclComm_t& comm() { return comms_.front(); }

  /// The place for a further communicator.
  ncclComm_t& new_comm() { return comms_.emplace_back(); }

  /// All ranks call it, and get a further communicator with the same ranks.
  ncclComm_t& duplicate();

  /// Waits for the other threads.
  void meet();

  /// Waits for this rank's streams.
  void drain() const;

  /// Waits until no rank has work on the GPU.
  void settle();

  /// Queues an upload to memory that has not been handed out since the last reuse_memory().
  Array upload(const Bytes& bytes, int stream_index = 0);
  void reuse_memory();

  /// Keeps a graph until the ranks have settled for the last time.
  const std::function<void()>& keep(std::function<void()> graph);

 private:
  int rank_;
  int size_;
  std::size_t memory_bytes_;
  std::size_t used_ = 0;
  std::barrier<>* barrier_;
  std::shared_ptr<std::byte> memory_;
  std::shared_ptr<std::byte> pinned_;
  std::vector<std::shared_ptr<void>> streams_;
  std::deque<ncclComm_t> comms_{nullptr};
  std::deque<std::function<void()>> graphs_;
};

using RankBody = std::function<void(TestRank&)>;

/// Runs `body` on a thread for each rank. The ranks have no communicator yet.
void run_unjoined(int size, const RankBody& body, std::size_t memory_bytes = kUsualMemory);

/// The same after ncclCommInitRank.
void run_joined(int size, const RankBody& body, std::size_t memory_bytes = kUsualMemory);

/// All ranks for the calling thread, from ncclCommInitAll.
std::deque<TestRank> all_ranks(int size, std::size_t memory_bytes = kUsualMemory);

ncclUniqueId new_id();
ncclConfig_t non_blocking();
int rank_in(ncclComm_t comm);
int size_of(ncclComm_t comm);
ncclResult_t async_error(ncclComm_t comm);

/// Polls until the result is not ncclInProgress.
ncclResult_t await(ncclComm_t comm);

/// Makes the calls of `body` as a group, and returns the result of its end.
ncclResult_t grouped(const std::function<void()>& body);

/// Bytes that differ from seed to seed. They repeat with a prime period, which makes them cheap.
Bytes pattern(std::size_t size, int seed);

/// `period` over and over, cut at `size`.
Bytes repeated(const Bytes& period, std::size_t size);

/// Is skipped if the machine is missing.
class RcclTest : public testing::Test {
 protected:
  virtual std::string machine() const { return platform::machines().front(); }
  void SetUp() override;
  void TearDown() override { platform::tear_down(); }
};

class RcclTestPerMachine : public RcclTest, public testing::WithParamInterface<std::string> {
 protected:
  std::string machine() const override { return GetParam(); }
};

/// The machines, but for those named.
std::vector<std::string> machines_but(const std::vector<std::string>& left_out);

#define GLOO_ROCM_FOR_MACHINES(suite, names)                  \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(names), \
                           [](const auto& test) { return test.param; })

}  // namespace gloo_rocm
