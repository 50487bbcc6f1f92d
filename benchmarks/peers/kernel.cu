// A limit for a queued float32 allreduce among ranks that share one NVIDIA GPU: bare kernels that
// neither detect errors nor compare the ranks' calls.
//
//     peer-kernel threads|processes spin|wait RANKS BYTES... [copy BYTES...]
//
// With `spin`, one kernel signals its peers and polls for them. With `wait`, two kernels surround
// the stream's own wait. After `copy` come sizes for a device copy of all ranks' buffers. Each line
// of the output is "allreduce BYTES MICROSECONDS" or "copy BYTES MICROSECONDS".
//
// The program does without the harness, whose streams and memory come from gloo_rocm. Any failure
// ends the process, which frees what it has on the GPU.
#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace {

constexpr int kMaxRanks = 8;
constexpr std::size_t kMaxBytes = 25 << 20;
constexpr std::size_t kMaxCopyBytes = std::size_t{4} << 30;

// Spinning blocks must all be on the GPU at once, those of every rank.
constexpr int kSpinningBlocks = 16;
constexpr int kWaitingBlocks = 512;
constexpr int kThreadsPerBlock = 1024;

// A spin gives up after about a second. The stream's own wait has no bound, so a process has one.
constexpr long long kSpinCycles = 2'000'000'000;
constexpr unsigned kProcessSeconds = 60;

// The words from one rank's flag to the next.
constexpr int kDeviceFlagStride = 4;
constexpr int kHostFlagStride = 32;

constexpr int kBadInput = 2;

// What a rank shows its peers. No rank is more than one call ahead, so two buffers suffice.
struct Window {
  unsigned flags[kSpinningBlocks][kMaxRanks * kDeviceFlagStride];
  float4 data[2][kMaxBytes / sizeof(float4)];
};

struct Windows {
  Window* of[kMaxRanks];
};

// Host memory that all ranks map.
struct SharedState {
  unsigned flags[1024];
  pthread_barrier_t barrier;
  cudaIpcMemHandle_t handles[kMaxRanks];
  Windows windows;
};

struct Settings {
  bool has_processes = false;
  bool spins = false;
  int ranks = 0;
  std::vector<std::size_t> allreduce_sizes{};
  std::vector<std::size_t> copy_sizes{};
};

__device__ void publish(Windows windows, int rank, unsigned call, const float4* data,
                        std::size_t count) {
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
       i += gridDim.x * blockDim.x) {
    windows.of[rank]->data[call & 1][i] = data[i];
  }
}

__device__ void reduce(Windows windows, int ranks, unsigned call, float4* data, std::size_t count) {
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
       i += gridDim.x * blockDim.x) {
    float4 sum = {};
    for (int source = 0; source < ranks; ++source) {
      // The first-level cache may hold the data of an earlier call.
      const float4 value = __ldcg(&windows.of[source]->data[call & 1][i]);
      sum.x += value.x;
      sum.y += value.y;
      sum.z += value.z;
      sum.w += value.w;
    }
    data[i] = sum;
  }
}

__global__ void publish_kernel(Windows windows, int rank, unsigned call, float4* data,
                               std::size_t count) {
  publish(windows, rank, call, data, count);
}

__global__ void reduce_kernel(Windows windows, int ranks, unsigned call, float4* data,
                              std::size_t count) {
  reduce(windows, ranks, call, data, count);
}

// A block reads only what the same block of each peer wrote, so it waits only for those blocks.
__global__ void spinning_kernel(Windows windows, int rank, int ranks, unsigned call, float4* data,
                                std::size_t count) {
  publish(windows, rank, call, data, count);
  __syncthreads();
  if (const unsigned peer = threadIdx.x; peer < ranks) {
    __threadfence_system();
    volatile unsigned* theirs = &windows.of[peer]->flags[blockIdx.x][rank * kDeviceFlagStride];
    *theirs = call;
    const volatile unsigned* own = &windows.of[rank]->flags[blockIdx.x][peer * kDeviceFlagStride];
    const long long start = clock64();
    while (*own < call && clock64() - start < kSpinCycles) {
    }
    __threadfence_system();
  }
  __syncthreads();
  reduce(windows, ranks, call, data, count);
}

[[noreturn]] void fail(const std::string& message, int status = EXIT_FAILURE) {
  std::fprintf(stderr, "peer-kernel: %s\n", message.c_str());
  std::_Exit(status);
}

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  fail(std::string("cannot ") + action + ": " + cudaGetErrorString(status));
}

// The driver is loaded by name, so that the program starts on a machine that has none. Its error
// codes are the runtime's.
using StreamValueCall = cudaError_t(cudaStream_t, unsigned* word, unsigned value, unsigned flags);
StreamValueCall* find_in_driver(const char* name) {
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  if (function == nullptr) fail(std::string("the driver has no ") + name);
  return reinterpret_cast<StreamValueCall*>(function);
}

class Rank {
 public:
  // Loading a kernel or allocating may wait for a spinning kernel, so both come first.
  Rank(const Settings& settings, SharedState& shared, int rank)
      : settings_(settings), shared_(shared), rank_(rank) {
    if (int count = 0; cudaGetDeviceCount(&count) != cudaSuccess) {
      fail("there is no NVIDIA GPU", kBadInput);
    }
    write_value_ = find_in_driver("cuStreamWriteValue32_v2");
    wait_value_ = find_in_driver("cuStreamWaitValue32_v2");
    Window* window = nullptr;
    check(cudaMalloc(&window, sizeof(Window)), "allocate a window");
    check(cudaMemset(window, 0, sizeof(Window)), "clear the window");
    check(cudaMalloc(&data_, kMaxBytes), "allocate a buffer");
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, publish_kernel), "load a kernel");
    check(cudaFuncGetAttributes(&attributes, reduce_kernel), "load a kernel");
    check(cudaFuncGetAttributes(&attributes, spinning_kernel), "load a kernel");
    if (settings.has_processes || rank == 0) {
      check(cudaHostRegister(shared.flags, sizeof shared.flags, cudaHostRegisterMapped),
            "pin the flags");
    }
    check(cudaDeviceSynchronize(), "finish the set-up");
    shared.windows.of[rank] = window;
    check(cudaIpcGetMemHandle(&shared.handles[rank], window), "export the window");
    barrier();
    map_peers();
  }

  void run() {
    for (const std::size_t bytes : settings_.allreduce_sizes) {
      check_allreduce(bytes);
      const double time = time_batches([&] { barrier(); }, [&] { allreduce(bytes); });
      if (rank_ == 0) print("allreduce", bytes, time);
      barrier();
    }
    if (rank_ != 0) return;
    for (const std::size_t bytes : settings_.copy_sizes) {
      print("copy", bytes, time_copy(bytes * settings_.ranks));
    }
  }

 private:
  static void print(const char* what, std::size_t bytes, double microseconds) {
    std::printf("%s %zu %.2f\n", what, bytes, microseconds);
    std::fflush(stdout);
  }

  void barrier() { pthread_barrier_wait(&shared_.barrier); }
  void synchronize() { check(cudaStreamSynchronize(stream_), "finish the GPU's work"); }

  void map_peers() {
    windows_ = shared_.windows;
    for (int peer = 0; settings_.has_processes && peer < settings_.ranks; ++peer) {
      if (peer == rank_) continue;
      check(cudaIpcOpenMemHandle(reinterpret_cast<void**>(&windows_.of[peer]),
                                 shared_.handles[peer], cudaIpcMemLazyEnablePeerAccess),
            "map a peer's window");
    }
    check(cudaHostGetDevicePointer(&flags_, shared_.flags, 0), "map the flags");
  }

  void allreduce(std::size_t bytes) {
    const std::size_t count = bytes / sizeof(float4);
    const int ranks = settings_.ranks;
    const int blocks =
        std::clamp<int>(count / 512, 1, settings_.spins ? kSpinningBlocks : kWaitingBlocks);
    ++call_;
    if (settings_.spins) {
      spinning_kernel<<<blocks, kThreadsPerBlock, 0, stream_>>>(windows_, rank_, ranks, call_,
                                                                data_, count);
      return;
    }
    publish_kernel<<<blocks, kThreadsPerBlock, 0, stream_>>>(windows_, rank_, call_, data_, count);
    check(write_value_(stream_, flags_ + rank_ * kHostFlagStride, call_, 0), "queue a signal");
    for (int peer = 0; peer < ranks; ++peer) {
      if (peer == rank_) continue;
      check(wait_value_(stream_, flags_ + peer * kHostFlagStride, call_, CU_STREAM_WAIT_VALUE_GEQ),
            "queue a wait");
    }
    reduce_kernel<<<blocks, kThreadsPerBlock, 0, stream_>>>(windows_, ranks, call_, data_, count);
  }

  void check_allreduce(std::size_t bytes) {
    std::vector<float> values(bytes / sizeof(float), rank_ + 1.0F);
    check(cudaMemcpyAsync(data_, values.data(), bytes, cudaMemcpyHostToDevice, stream_),
          "copy the input");
    synchronize();
    barrier();
    allreduce(bytes);
    synchronize();
    barrier();
    check(cudaMemcpyAsync(values.data(), data_, bytes, cudaMemcpyDeviceToHost, stream_),
          "copy the result");
    synchronize();
    const float sum = settings_.ranks * (settings_.ranks + 1) / 2.0F;
    if (!std::ranges::all_of(values, [sum](float value) { return value == sum; })) {
      fail("the check failed at " + std::to_string(bytes) + " bytes");
    }
  }

  // The microseconds per call in the median batch.
  template <class Start, class Queue>
  double time_batches(Start start_batch, Queue queue_call) {
    using std::chrono::steady_clock;
    constexpr int kCalls = 20;
    std::array<double, 5> times{};
    for (double& time : times) {
      start_batch();
      const steady_clock::time_point start = steady_clock::now();
      for (int call = 0; call < kCalls; ++call) queue_call();
      synchronize();
      time = std::chrono::duration<double, std::micro>(steady_clock::now() - start).count();
    }
    std::ranges::sort(times);
    return times[times.size() / 2] / kCalls;
  }

  double time_copy(std::size_t bytes) {
    std::byte* from = nullptr;
    check(cudaMalloc(&from, 2 * bytes), "allocate the buffers of a copy");
    check(cudaMemsetAsync(from, 1, bytes, stream_), "fill a buffer");
    synchronize();
    const auto copy = [&] {
      check(cudaMemcpyAsync(from + bytes, from, bytes, cudaMemcpyDeviceToDevice, stream_),
            "queue a copy");
    };
    const double time = time_batches([] {}, copy);
    check(cudaFree(from), "free the buffers of a copy");
    return time;
  }

  const Settings& settings_;
  SharedState& shared_;
  int rank_;
  StreamValueCall* write_value_ = nullptr;
  StreamValueCall* wait_value_ = nullptr;
  cudaStream_t stream_ = nullptr;
  Windows windows_{};
  float4* data_ = nullptr;
  unsigned* flags_ = nullptr;
  unsigned call_ = 0;
};

std::size_t parse_multiple(std::string_view word, std::size_t unit, std::size_t most) {
  std::size_t value = 0;
  const char* end = word.data() + word.size();
  const bool is_number = std::from_chars(word.data(), end, value).ptr == end;
  if (is_number && value > 0 && value <= most && value % unit == 0) return value;
  fail(std::string(word) + " is not a number from " + std::to_string(unit) + " to " +
           std::to_string(most) + " in steps of " + std::to_string(unit),
       kBadInput);
}

Settings parse_settings(const std::vector<std::string_view>& words) {
  if (words.size() < 4 || (words[0] != "threads" && words[0] != "processes") ||
      (words[1] != "spin" && words[1] != "wait")) {
    fail("expected threads|processes spin|wait RANKS BYTES... [copy BYTES...]", kBadInput);
  }
  Settings settings{.has_processes = words[0] == "processes",
                    .spins = words[1] == "spin",
                    .ranks = static_cast<int>(parse_multiple(words[2], 1, kMaxRanks))};
  bool is_copy = false;
  for (const std::string_view word : std::span(words).subspan(3)) {
    if (word == "copy") {
      is_copy = true;
    } else if (is_copy) {
      settings.copy_sizes.push_back(parse_multiple(word, sizeof(float4), kMaxCopyBytes));
    } else {
      settings.allreduce_sizes.push_back(parse_multiple(word, sizeof(float4), kMaxBytes));
    }
  }
  return settings;
}

SharedState& make_shared_state(int ranks) {
  void* memory =
      mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail("cannot map shared memory");
  auto& shared = *static_cast<SharedState*>(memory);
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&shared.barrier, &attributes, ranks);
  return shared;
}

void run_threads(const Settings& settings, SharedState& shared) {
  // A kernel that spins must not be ahead of its peer's kernel in one hardware queue.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*overwrite=*/0);
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < settings.ranks; ++rank) {
    threads.emplace_back([&, rank] { Rank(settings, shared, rank).run(); });
  }
}

// The parent ends at the first failure, and the system then kills the other ranks.
void run_processes(const Settings& settings, SharedState& shared) {
  const pid_t parent = getpid();
  for (int rank = 0; rank < settings.ranks; ++rank) {
    const pid_t child = fork();
    if (child < 0) fail("cannot start a process");
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent) Rank(settings, shared, rank).run();
    std::_Exit(EXIT_SUCCESS);
  }
  for (int status = 0; wait(&status) > 0;) {
    if (WIFSIGNALED(status)) fail("a rank died of signal " + std::to_string(WTERMSIG(status)));
    if (status != 0) std::_Exit(WEXITSTATUS(status));
  }
}

}  // namespace

int main(int argc, char** argv) {
  const Settings settings = parse_settings({argv + 1, argv + argc});
  SharedState& shared = make_shared_state(settings.ranks);
  alarm(kProcessSeconds);
  settings.has_processes ? run_processes(settings, shared) : run_threads(settings, shared);
}
