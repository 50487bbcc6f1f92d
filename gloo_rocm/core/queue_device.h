// What enqueued calls need from the GPU library.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "gloo_rocm/core/message_arguments.h"
#include "gloo_rocm/core/plan_table.h"
#include "gloo_rocm/core/premultiply_arguments.h"
#include "transport/staging_ring.h"

namespace gloo_rocm {

/// Reads a word that a kernel or another process writes, and acquires what was written before it.
template <class Word>
Word read_shared(Word& word) {
  return std::atomic_ref(word).load(std::memory_order_acquire);
}

/// A number that is unique to an area of GPU memory. Zero means no area.
using Stamp = std::uint64_t;

/// What another rank on this host needs to map an area of GPU memory.
struct IpcHandle {
  using Bytes = std::array<std::byte, 64>;
  using BusId = std::array<char, 24>;

  /// The GPUs whose kernels are sure to see the area's latest contents.
  enum class Coherence : std::uint64_t { own_gpu, all_gpus };

  Stamp stamp = 0;
  Bytes bytes{};
  BusId bus_id{};  ///< The PCI address of the area's GPU.
  Coherence coherence = Coherence::own_gpu;
};

/// What a rank tells the others about its GPU.
struct GpuOffer {
  std::array<std::byte, 24> gpu{};  ///< Equal for ranks that use one GPU.
  std::uint64_t process = 0;        ///< Equal for ranks that are threads of one process.
  std::uint32_t multiprocessors = 0;
  std::uint32_t is_time_sliced = 0;  ///< Processes that share this GPU take turns on it.
};

/// What a neighbour needs to map a rank's window.
struct WindowOffer {
  IpcHandle ipc_handle;  ///< Its stamp is 0 if the rank has no window.
  std::byte* address = nullptr;
  std::uint64_t process = 0;

  /// The IDs of System V shared memory: the rank's NeighbourGates, and the page that the window's
  /// users keep attached.
  std::int32_t gates = -1;
  std::int32_t users = -1;
};

/// A neighbour's window and gates, or this rank's own.
struct MappedWindow {
  NeighbourMemory for_kernels;
  NeighbourGates* gates = nullptr;  ///< For the host.
};

/// What the library knows of a caller's stream.
struct StreamState {
  void* handle = nullptr;
  std::uint64_t identity = 0;  ///< Differs between the per-thread streams, which share a handle.
  std::optional<std::uint64_t> capture{};  ///< The ID of the capture that the stream is in.
};

/// One communicator's memory on one GPU, and its launches there. One thread at a time uses it, and
/// another may meanwhile use the own stream. No function waits for a caller's stream, and all throw
/// DeviceError on failure.
class QueueDevice {
 public:
  /// Frees the memory once the GPU has finished all its work. After a second it leaves that to a
  /// background thread.
  virtual ~QueueDevice() = default;

  virtual GpuOffer describe() const = 0;

  /// Starts to load the kernels, and returns whether that has ended.
  virtual bool are_kernels_loaded() = 0;

  /// A graph may be replayed at any time. So once a call has been captured, the memory that such a
  /// replay reads before it fails is never freed.
  enum class Lifetime : std::uint8_t { communicator, graphs };

  /// Both are zeroed, device memory by the time is_idle().
  virtual std::byte* allocate(std::size_t bytes, Lifetime lifetime) = 0;
  virtual std::byte* allocate_pinned(std::size_t bytes, Lifetime lifetime) = 0;

  /// Zeroed pinned memory that the links use. It lasts at least as long as the communicator.
  virtual const StagingRing& allocate_ring(std::size_t bytes) = 0;

  /// Once the communicator is gone, sets this word of device memory, so that replays fail at once.
  virtual void set_when_closed(std::uint32_t* word) = 0;

  /// Makes this rank's window. Its header is zeroed by the time is_idle().
  virtual WindowOffer make_window(std::size_t bytes) = 0;

  /// Only with `is_gated` can kernels and streams reach the gates.
  virtual MappedWindow map_window(const WindowOffer& offer, bool is_gated) = 0;

  /// These use the library's own stream. upload() copies from pinned memory.
  virtual void upload(void* to, const void* from, std::size_t bytes) = 0;
  virtual void launch_cancellable(PlanArguments& arguments) = 0;
  virtual bool is_idle() = 0;

  /// Returns once no kernel on that stream will write anything more. It may wait for a second.
  virtual void cancel() noexcept = 0;

  virtual StreamState inspect(void* stream) = 0;

  /// For a capture: makes `stream` wait for the stream of the last mark_captured(), as it was then.
  virtual void mark_captured(void* stream) = 0;
  virtual void await_captured(void* stream) = 0;

  /// Makes `stream` wait until the gate is open or its count is at least `count`.
  virtual void await_gate(void* stream, Gate* gate, std::uint32_t count) = 0;

  virtual void launch(const PlanArguments& arguments, unsigned channels, void* stream) = 0;
  virtual void launch(const MessageArguments& arguments, void* stream) = 0;
  virtual void launch(const BatchArguments& arguments, void* stream) = 0;
  virtual void launch(const PremultiplyArguments& arguments, void* stream) = 0;
};

}  // namespace gloo_rocm
