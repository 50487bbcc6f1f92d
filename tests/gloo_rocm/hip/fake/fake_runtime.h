// A stand-in for the HIP runtime, so that staging and ordering are tested without a GPU.
//
// Work runs later, on a thread of its own. Device memory faults if the host touches it. Pinned
// memory and events must have the flags that make them coherent on AMD.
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

struct Machine {
  std::vector<std::string> architectures{"gfx90a:sramecc+:xnack-", "gfx1030"};
  int runtime_version = 6'02'00000;

  /// All streams share one queue, as they may on AMD. Otherwise they overtake each other at random.
  bool has_one_queue = false;

  Ipc ipc = Ipc::works;
  std::size_t device_bytes_left = SIZE_MAX;
  std::size_t launches_left = SIZE_MAX;
};

struct Usage {
  std::size_t device_bytes = 0;  ///< In use now, as are the next two.
  std::size_t pinned_bytes = 0;
  std::size_t streams_and_events = 0;
  std::size_t allocations = 0;
  std::size_t launches = 0;
  std::size_t queued = 0;
  std::size_t mappings = 0;  ///< Opened so far.
  std::size_t bytes_through_host = 0;
};

/// Starts afresh on another machine. Nothing may be allocated or queued.
void reset(const Machine& machine = {});

Usage usage();

/// What the end of the process would do.
void free_all_memory();

/// Queues `work`, which holds up its queue for as long as `may_start` says no.
void enqueue(hipStream_t stream, std::function<void()> work, std::function<bool()> may_start = {});

/// Counts a launch, or fails it.
hipError_t begin_launch();

/// Where queued work finds `bytes` at `address`, which must lie within one allocation. A kernel
/// gives its `device`, since it cannot reach another GPU's memory.
std::byte* resolve(const void* address, std::size_t bytes, std::optional<int> device = {});

}  // namespace gloo_rocm::fake
