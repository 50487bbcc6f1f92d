#include "tests/gloo_rocm/hip/gpu_rank.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "gloo_rocm/hip/graph.h"
#include "tests/fixtures/ranks.h"

#if defined(GLOO_ROCM_FAKE_HIP)
#include "tests/gloo_rocm/hip/fake/fake_runtime.h"
#endif

#if defined(__GLIBCXX__) && _GLIBCXX_USE_CXX11_ABI
#define GLOO_ROCM_HOST_IDENTITY "_ZN9gloo_rocm13host_identityB5cxx11Ev"
#else
#define GLOO_ROCM_HOST_IDENTITY "_ZN9gloo_rocm13host_identityEv"
#endif

namespace gloo_rocm {
namespace {

// A kernel that waits for another stream's kernel must not share its hardware queue. The runtimes
// read these variables when they start.
[[maybe_unused]] const int queues_outcome = ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0) |
                                            ::setenv("CUDA_DEVICE_MAX_COPY_CONNECTIONS", "32", 0) |
                                            ::setenv("GPU_MAX_HW_QUEUES", "32", 0);

thread_local int pretended_host = 0;

}  // namespace

// The linker sends the library's calls of host_identity() to the second of these.
std::string true_host_identity() asm("__real_" GLOO_ROCM_HOST_IDENTITY);
std::string pretended_host_identity() asm("__wrap_" GLOO_ROCM_HOST_IDENTITY);

std::string pretended_host_identity() {
  return true_host_identity() + std::string(pretended_host, '+');
}

void GpuArray::write(const reference::Bytes& bytes) {
  if (bytes.size() != size_) throw std::length_error("an upload of another size");
  std::ranges::copy(bytes, pinned_);
  check(hipMemcpyAsync(device_, pinned_, size_, hipMemcpyDefault, stream_), "upload");
}

reference::Bytes GpuArray::read() {
  check(hipMemcpyAsync(pinned_, device_, size_, hipMemcpyDefault, stream_), "download");
  check(hipStreamSynchronize(stream_), "download");
  return {pinned_, pinned_ + size_};
}

GpuGroup::GpuGroup(int size, int threads, const GroupLayout& its_layout)
    : layout(its_layout),
      barrier(threads),
      oracle({.size = size,
              .is_layered = layout.ranks_per_host > 1 && layout.ranks_per_host < size}) {}

GpuRank::GpuRank(GpuGroup& group, const Options& options)
    : group_(group),
      rank_(*options.rank),
      size_(*options.size),
      pinned_(allocate_pinned(group.layout.memory_bytes)),
      memory_(allocate_on_device(group.layout.memory_bytes)) {
  while (std::ssize(streams_) < streams()) streams_.push_back(make_user_stream());
  comm_.emplace(options);
}

GpuRank::~GpuRank() {
  for (const GpuStream& stream : streams_) static_cast<void>(hipStreamSynchronize(stream.get()));
}

void GpuRank::drain() const {
  for (const GpuStream& stream : streams_)
    check(hipStreamSynchronize(stream.get()), "drain a stream");
}

void GpuRank::set_up(Communicator& comm) {
  drain();
  meet();
  comm.enqueue().barrier({.stream = stream()});
  drain();
  comm.check();
  meet();
}

GpuArray GpuRank::upload(const reference::Bytes& bytes, int stream_index) {
  const std::size_t offset = used_;
  used_ += (bytes.size() / 256 + 1) * 256;
  if (used_ > group_.layout.memory_bytes)
    throw std::length_error("the layout has too little memory");
  return {memory_.get() + offset, pinned_.get() + offset, stream(stream_index), bytes};
}

GpuArray GpuRank::filled(std::size_t bytes, int value, int stream_index) {
  return upload(bytes_of(bytes, value), stream_index);
}

void GpuRank::reuse_memory() {
  drain();
  used_ = 0;
}

RankData GpuRank::data_for(const Scenario& scenario, int turn) {
  const std::scoped_lock lock(group_.oracle_mutex);
  return group_.oracle.data_for(scenario, turn, rank_);
}

Upload GpuRank::uploader(int stream_index) {
  return [this, stream_index](const reference::Bytes& bytes) {
    return std::unique_ptr<TestMemory>(new GpuArray(upload(bytes, stream_index)));
  };
}

std::unique_ptr<PreparedCall> GpuRank::prepare(const Scenario& scenario, int turn,
                                               int stream_index) {
  return prepare_call(scenario, data_for(scenario, turn), turn, rank_, uploader(stream_index));
}

void GpuRank::play(const std::vector<Scenario>& scenarios) {
  ASSERT_FALSE(scenarios.empty());
  for (int turn = 0; turn < std::ssize(scenarios); ++turn) {
    SCOPED_TRACE(concat("scenario ", turn, " of a group of ", size_));
    reuse_memory();
    const auto call = prepare(scenarios[turn], turn, turn % streams());
    call->enqueue(comm(), stream(turn % streams()));
    call->check();
    comm().check();
  }
}

std::function<void()> GpuRank::capture(const std::function<void()>& body) {
  int device = 0;
  check(hipGetDevice(&device), "find the current GPU");
  drain();
  meet();
  graphs_.push_back(capture_graph(device, stream(), body));
  meet();
  return graphs_.back();
}

void GpuRank::expect_sum(Communicator& comm, std::size_t bytes, int round) {
  GpuArray data = filled(bytes, round + comm.rank());
  comm.enqueue().allreduce(data.all());
  const int size = comm.size();
  EXPECT_TRUE(reference::same_elements(DataType::uint8, data.read(),
                                       bytes_of(bytes, size * round + size * (size - 1) / 2)));
  comm.check();
}

void run_gpu_ranks(int size, const GroupLayout& layout, const std::function<void(GpuRank&)>& body) {
  const TemporaryDirectory directory;
  GpuGroup group(size, size, layout);
  Options options = layout.options;
  options.timeout = options.timeout.value_or(kGpuTimeout);
  run_threads(size, [&](int rank) {
    pretended_host = layout.ranks_per_host > 0 ? rank / layout.ranks_per_host : 0;
    const CurrentDevice own(rank % device_backend().device_count());
    std::optional<GpuRank> gpu;
    try {
      gpu.emplace(group, place(rank, size, directory, options));
      if (layout.sets_up) gpu->set_up(gpu->comm());
      body(*gpu);
      gpu->drain();
      gpu->meet();
    } catch (const std::exception& error) {
      ADD_FAILURE() << "rank " << rank << " threw: " << error.what();
      group.barrier.arrive_and_drop();
    }
  });
}

void EnqueueTest::SetUp() {
#if defined(GLOO_ROCM_FAKE_HIP)
  fake::reset({.architectures = std::vector<std::string>(8, "gfx942")});
#endif
  if (const std::string why = gpu_obstacle(); !why.empty()) GTEST_SKIP() << why;
}

void EnqueueTest::TearDown() {
#if defined(GLOO_ROCM_FAKE_HIP)
  // The library keeps some memory for good, for graphs that outlive their communicator.
  if (const fake::Usage left = fake::usage(); left.captures > 0) {
    EXPECT_EQ(left.open_mappings + left.events, 0) << "leaked";
    EXPECT_LE(left.pinned_bytes, left.captures * (256 << 10)) << "leaked";
    fake::clear();
  }
  fake::reset();
#endif
}

}  // namespace gloo_rocm
