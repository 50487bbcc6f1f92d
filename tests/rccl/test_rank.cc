#include "tests/rccl/test_rank.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "tests/fixtures/eventually.h"
#include "tests/fixtures/ranks.h"

namespace gloo_rocm {

bool expect_result(ncclResult_t actual, ncclResult_t expected, std::string_view words,
                   const char* file, int line) {
  const std::string_view message = ncclGetLastError(nullptr);
  if (actual == expected && message.find(words) != message.npos) return true;
  ADD_FAILURE_AT(file, line) << "Expected: the result " << expected << " " << words
                             << "\n  Actual: " << actual << ", and the last error is: " << message;
  return false;
}

void Array::write(const Bytes& bytes) const {
  if (bytes.size() != size) throw std::length_error("an upload of another size");
  if (size == 0) return;
  std::memcpy(pinned, bytes.data(), size);
  platform::use_gpu(gpu);
  platform::enqueue_copy(data, pinned, size, stream);
}

Bytes Array::read() const {
  platform::use_gpu(gpu);
  if (size > 0) platform::enqueue_copy(pinned, data, size, stream);
  platform::synchronize(stream);
  return {pinned, pinned + size};
}

TestRank::TestRank(int rank, int size, std::size_t memory_bytes, std::barrier<>* barrier)
    : rank_(rank), size_(size), memory_bytes_(memory_bytes), barrier_(barrier) {
  platform::use_gpu(gpu());
  memory_ = platform::allocate(memory_bytes);
  pinned_ = platform::allocate_pinned(memory_bytes);
  streams_ = {platform::make_stream(), platform::make_stream()};
}

TestRank::~TestRank() {
  graphs_.clear();
  for (ncclComm_t each : comms_) EXPECT_OK(ncclCommDestroy(each));
}

platform::Stream TestRank::stream(int index) const {
  return static_cast<platform::Stream>(streams_.at(index).get());
}

ncclComm_t& TestRank::duplicate() {
  ncclComm_t& copy = new_comm();
  settle();
  EXPECT_OK(ncclCommSplit(comm(), 0, rank_, &copy, nullptr));
  settle();
  return copy;
}

void TestRank::meet() {
  if (barrier_ != nullptr) barrier_->arrive_and_wait();
}

void TestRank::drain() const {
  platform::use_gpu(gpu());
  for (const int index : {0, 1}) platform::synchronize(stream(index));
}

void TestRank::settle() {
  drain();
  meet();
}

Array TestRank::upload(const Bytes& bytes, int stream_index) {
  const std::size_t offset = used_;
  used_ += (bytes.size() / 256 + 1) * 256;
  if (used_ > memory_bytes_) throw std::length_error("the rank has too little memory");
  const Array array{memory_.get() + offset, pinned_.get() + offset, bytes.size(), gpu(),
                    stream(stream_index)};
  array.write(bytes);
  return array;
}

void TestRank::reuse_memory() {
  drain();
  used_ = 0;
}

const std::function<void()>& TestRank::keep(std::function<void()> graph) {
  return graphs_.emplace_back(std::move(graph));
}

// A rank that has ended early drops out of the barrier, so that a failure does not become a hang.
void run_unjoined(int size, const RankBody& body, std::size_t memory_bytes) {
  std::barrier<> barrier(size);
  run_threads(size, [&](int rank) {
    const auto drop = [](std::barrier<>* left) { left->arrive_and_drop(); };
    const std::unique_ptr<std::barrier<>, decltype(drop)> membership(&barrier);
    TestRank self(rank, size, memory_bytes, &barrier);
    self.meet();
    body(self);
    self.settle();
  });
}

void run_joined(int size, const RankBody& body, std::size_t memory_bytes) {
  const ncclUniqueId id = new_id();
  const auto join_and_run = [&](TestRank& self) {
    ASSERT_OK(ncclCommInitRank(&self.comm(), size, id, self.rank()));
    self.meet();
    body(self);
  };
  run_unjoined(size, join_and_run, memory_bytes);
}

std::deque<TestRank> all_ranks(int size, std::size_t memory_bytes) {
  std::deque<TestRank> ranks;
  std::vector<int> gpus(size);
  std::vector<ncclComm_t> comms(size);
  for (int rank = 0; rank < size; ++rank)
    gpus[rank] = ranks.emplace_back(rank, size, memory_bytes).gpu();
  EXPECT_OK(ncclCommInitAll(comms.data(), size, gpus.data()));
  for (TestRank& each : ranks) each.comm() = comms[each.rank()];
  return ranks;
}

ncclUniqueId new_id() {
  ncclUniqueId id{};
  EXPECT_OK(ncclGetUniqueId(&id));
  return id;
}

ncclConfig_t non_blocking() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

int rank_in(ncclComm_t comm) {
  if (int rank = 0; ncclCommUserRank(comm, &rank) == ncclSuccess) return rank;
  throw std::runtime_error(ncclGetLastError(comm));
}

int size_of(ncclComm_t comm) {
  if (int size = 0; ncclCommCount(comm, &size) == ncclSuccess) return size;
  throw std::runtime_error(ncclGetLastError(comm));
}

ncclResult_t async_error(ncclComm_t comm) {
  ncclResult_t error = ncclInternalError;
  EXPECT_OK(ncclCommGetAsyncError(comm, &error));
  return error;
}

ncclResult_t await(ncclComm_t comm) {
  eventually([&] { return async_error(comm) != ncclInProgress; });
  return async_error(comm);
}

ncclResult_t grouped(const std::function<void()>& body) {
  EXPECT_OK(ncclGroupStart());
  body();
  return ncclGroupEnd();
}

Bytes pattern(std::size_t size, int seed) {
  return repeated(reference::random_elements(DataType::uint8, 1009, seed), size);
}

Bytes repeated(const Bytes& period, std::size_t size) {
  Bytes bytes(size);
  for (std::size_t at = 0; at < size; at += period.size())
    std::memcpy(&bytes[at], period.data(), std::min(period.size(), size - at));
  return bytes;
}

void RcclTest::SetUp() {
  if (const std::string why = platform::set_up(machine()); !why.empty()) GTEST_SKIP() << why;
}

std::vector<std::string> machines_but(const std::vector<std::string>& left_out) {
  std::vector<std::string> names = platform::machines();
  for (const std::string& name : left_out) std::erase(names, name);
  return names;
}

}  // namespace gloo_rocm
