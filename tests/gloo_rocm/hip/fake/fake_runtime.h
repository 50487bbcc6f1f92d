// A stand-in for the HIP runtime, so that staging and ordering are tested without a GPU.
//
// Work runs later, on a thread of its own, and device memory faults if the host touches it. Where
// AMD's runtime would hang or ruin a graph capture, so does this one. Where AMD's would abort,
// crash or read stale data, this one fails the test.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gloo_rocm/hip/runtime.h"

namespace gloo_rocm::fake {

/// Each GPU stands for a process of its own, which can open the others' handles.
enum class Ipc : std::uint8_t {
  works,
  lacks_memory,
  cannot_export,
  cannot_open,
  opens_other_memory
};

/// How the GPUs are connected. Only xGMI has fine-grained memory.
enum class Link : std::uint8_t {
  xgmi,
  pcie,
  pcie_without_peer_access,
  hidden,   ///< No process sees the GPU of another.
  same_gpu  ///< All processes use one GPU.
};

struct Machine {
  std::vector<std::string> architectures{"gfx90a:sramecc+:xnack-", "gfx1030"};
  int runtime_version = 6'02'00000;
  int multiprocessors = 4;

  /// Streams overtake each other at random, unless they share a hardware queue. On AMD, streams of
  /// one priority may do so, and in releases that ignore priorities any streams may. Parallel
  /// branches of a graph that share a queue enter it in a random order.
  bool has_one_queue = false;
  bool has_one_queue_per_priority = false;

  /// Loading the kernels onto a GPU waits for all its work, as CUDA's does.
  bool loading_waits = false;

  /// Called by each kernel once it has found that it is not cancelled.
  std::function<void()> on_kernel_start{};

  /// For enqueued calls: all GPUs belong to one process; or processes say that they take turns.
  bool has_one_process = false;
  bool is_time_sliced = false;

  Link link = Link::xgmi;
  Ipc ipc = Ipc::works;
  std::size_t device_bytes_left = SIZE_MAX;
  std::size_t launches_left = SIZE_MAX;
};

struct Usage {
  std::size_t device_bytes = 0;  ///< In use now, as are the next four.
  std::size_t pinned_bytes = 0;
  std::size_t streams = 0;
  std::size_t events = 0;
  std::size_t open_mappings = 0;
  std::size_t allocations = 0;
  std::size_t captures = 0;
  std::size_t launches = 0;
  std::size_t reductions = 0;  ///< The launches that were not copies.
  std::size_t queued = 0;
  std::size_t mappings = 0;  ///< Opened so far.
  std::size_t bytes_through_host = 0;
};

/// Starts afresh on another machine. No mapping may be open, and unless memory has been exported,
/// which has to outlive its users, nothing may be allocated.
void reset(const Machine& machine = {});

/// Destroys all memory, streams and events.
void clear();

/// hipDeviceReset() for every GPU. It is like clear(), but with several GPUs pinned memory stays.
void reset_gpus();

/// A kernel faults: the queued work is dropped, and every query fails until the next reset.
void break_gpus();

Usage usage();

/// How many bytes of all pinned memory lie in aligned words that only have bytes of this value.
std::size_t count_in_pinned_memory(std::uint8_t value);

/// Queues `work`, which holds up its queue for as long as `may_start` says no. Like every
/// launch, copy and fill, it is only recorded if the stream is being captured.
void enqueue(hipStream_t stream, std::function<void()> work, std::function<bool()> may_start = {});

/// Calls `action` after each launch, copy or fill that is queued, until the next reset.
void after_each_command(std::function<void()> action);

/// Queues a kernel, or fails to.
hipError_t launch(hipStream_t stream, std::function<void()> kernel);

/// Queues a kernel that may wait for other kernels or for the host. Each block runs on a thread of
/// its own. The kernel holds up its queue until all blocks have returned, and other queues go on.
hipError_t launch_blocks(hipStream_t stream, unsigned blocks,
                         std::function<void(unsigned block)> body);

/// Where queued work finds `bytes` at `address`, which must lie within one allocation. A kernel
/// gives its `device`, since it cannot reach another GPU's memory without peer access.
std::byte* resolve(const void* address, std::size_t bytes, std::optional<int> device = {});

}  // namespace gloo_rocm::fake
