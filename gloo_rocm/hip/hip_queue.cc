#include "gloo_rocm/hip/hip_queue.h"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <list>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "gloo_rocm/hip/graph.h"
#include "gloo_rocm/hip/lane_stream.h"
#include "gloo_rocm/hip/process.h"

namespace gloo_rocm {
namespace {

// Members are destroyed from the last. Freeing waits for this rank's kernels, so the mappings come
// before the memory.
struct QueueResources {
  WindowPages own_pages;
  std::list<WindowMapping> mappings;
  std::vector<std::shared_ptr<const StagingRing>> rings;
  std::vector<DeviceMemory> device_memory;
  std::vector<PinnedMemory> pinned_memory;
  std::vector<DeviceMemory> graphs_device_memory;
  std::vector<PinnedMemory> graphs_pinned_memory;
  std::optional<LaneStream> lane;
  Owned<std::remove_pointer_t<hipEvent_t>, hipEventDestroy> last_captured;
};

class HipQueue final : public QueueDevice {
 public:
  HipQueue(int device, KernelLoader& kernels, WindowPool& pool, RingPool& rings)
      : device_(device), kernels_(kernels), pool_(pool), rings_(rings) {}
  HipQueue(const HipQueue&) = delete;
  HipQueue& operator=(const HipQueue&) = delete;

  ~HipQueue() override {
    if (has_captured_) {
      for (DeviceMemory& memory : owned_->graphs_device_memory) std::ignore = memory.release();
      for (PinnedMemory& memory : owned_->graphs_pinned_memory) std::ignore = memory.release();
      if (own_mapping_ != nullptr) own_mapping_->keep_gates();
    }
    pool_.retire(windows_);
    run_in_background(
        "gloo_rocm free", [device = device_, owned = owned_.release(), &rings = rings_,
                           word = has_captured_ ? closed_word_ : nullptr] {
          const DeviceScope scope(device);
          if (word != nullptr)
            std::ignore = hipMemsetAsync(word, 1, sizeof *word, owned->lane->stream());
          delete owned;
          rings.free_unused();
        });
  }

  GpuOffer describe() const override {
    const DeviceScope scope(device_);
    hipDeviceProp_t properties{};
    check(hipGetDeviceProperties(&properties, device_), concat("identify GPU ", device_));
    GpuOffer offer{.process = process_stamp(),
                   .multiprocessors = static_cast<std::uint32_t>(properties.multiProcessorCount),
                   .is_time_sliced = are_processes_time_sliced() ? 1U : 0U};
    offer.gpu = std::bit_cast<decltype(offer.gpu)>(bus_id_of(device_));
    return offer;
  }

  bool are_kernels_loaded() override { return kernels_.poll(); }

  std::byte* allocate(std::size_t bytes, Lifetime lifetime) override {
    const DeviceScope scope(device_);
    auto& list =
        lifetime == Lifetime::graphs ? owned_->graphs_device_memory : owned_->device_memory;
    return clear(list.emplace_back(allocate_on_device(bytes)).get(), bytes);
  }

  std::byte* allocate_pinned(std::size_t bytes, Lifetime lifetime) override {
    const DeviceScope scope(device_);
    auto& list =
        lifetime == Lifetime::graphs ? owned_->graphs_pinned_memory : owned_->pinned_memory;
    std::byte* memory = list.emplace_back(gloo_rocm::allocate_pinned(bytes)).get();
    std::fill_n(memory, bytes, std::byte{0});
    return memory;
  }

  const StagingRing& allocate_ring(std::size_t bytes) override {
    const DeviceScope scope(device_);
    const StagingRing& ring = *owned_->rings.emplace_back(rings_.allocate(bytes));
    std::fill_n(ring.data, bytes, std::byte{0});
    return ring;
  }

  void set_when_closed(std::uint32_t* word) override { closed_word_ = word; }

  WindowOffer make_window(std::size_t bytes) override {
    const DeviceScope scope(device_);
    lane();
    const DeferredFrees frees(device_);
    auto [window, offer, pages] = gloo_rocm::make_window(device_, bytes);
    windows_.push_back(std::move(window));
    pool_.note_new_window();
    owned_->own_pages = std::move(pages);
    clear(offer.address, sizeof(WindowHeader));
    return offer;
  }

  MappedWindow map_window(const WindowOffer& offer, bool is_gated) override {
    const DeviceScope scope(device_);
    WindowMapping& mapping = owned_->mappings.emplace_back(device_, pool_, offer, is_gated);
    if (offer.users == windows_.back().page) own_mapping_ = &mapping;
    return mapping.addresses();
  }

  void upload(void* to, const void* from, std::size_t bytes) override {
    const DeviceScope scope(device_);
    lane().copy_to_own_memory(
        {static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes});
  }

  void launch_cancellable(PlanArguments& arguments) override {
    const DeviceScope scope(device_);
    arguments.cancel_token = lane().next_token();
    launch(arguments, arguments.geometry.channels(), lane().use_stream());
  }

  bool is_idle() override { return !owned_->lane || owned_->lane->is_idle(); }

  void cancel() noexcept override {
    owned_->lane->cancel();
    owned_->lane->await_started_kernels(Clock::now());
  }

  StreamState inspect(void* stream) override {
    const CurrentDevice current(device_);
    StreamState state{stream, reinterpret_cast<std::uintptr_t>(stream),
                      capture_of(as_stream(stream))};
    if (stream == hipStreamPerThread) state.identity = ::pthread_self();
    has_captured_ |= state.capture.has_value();
    return state;
  }

  // Inside a capture an event is only an edge of the graph, and is never queried.
  void mark_captured(void* stream) override {
    const DeviceScope scope(device_);
    if (hipEvent_t event = nullptr; !owned_->last_captured) {
      check(hipEventCreateWithFlags(&event, hipEventDisableTiming), "create a GPU event");
      owned_->last_captured.reset(event);
    }
    check(hipEventRecord(owned_->last_captured.get(), as_stream(stream)), "order a graph's calls");
  }

  void await_captured(void* stream) override {
    const CurrentDevice current(device_);
    check(hipStreamWaitEvent(as_stream(stream), owned_->last_captured.get(), 0),
          "order a graph's calls");
  }

  void await_gate(void* stream, Gate* gate, std::uint32_t count) override {
    const CurrentDevice current(device_);
    check(hipStreamWaitValue64(as_stream(stream), gate, count, hipStreamWaitValueGte, UINT64_MAX),
          "make the buffer's stream wait");
  }

  void launch(const PlanArguments& arguments, unsigned channels, void* stream) override {
    const CurrentDevice current(device_);
    check(gloo_rocm::launch(arguments, channels, as_stream(stream)),
          "launch a collective's kernel");
  }

  void launch(const MessageArguments& arguments, void* stream) override {
    const CurrentDevice current(device_);
    check(gloo_rocm::launch(arguments, as_stream(stream)), "launch a message's kernel");
  }

  void launch(const BatchArguments& arguments, void* stream) override {
    const CurrentDevice current(device_);
    check(gloo_rocm::launch(arguments, as_stream(stream)), "launch the kernel of a batch");
  }

  void launch(const PremultiplyArguments& arguments, void* stream) override {
    const CurrentDevice current(device_);
    check(gloo_rocm::launch(arguments, as_stream(stream)), "launch a multiplication's kernel");
  }

 private:
  static hipStream_t as_stream(void* stream) { return static_cast<hipStream_t>(stream); }

  LaneStream& lane() {
    if (owned_->lane) return *owned_->lane;
    const DeferredFrees frees(device_);
    return owned_->lane.emplace(/*max_sources=*/0, /*upload_bytes=*/0);
  }

  std::byte* clear(std::byte* memory, std::size_t bytes) {
    check(hipMemsetAsync(memory, 0, bytes, lane().use_stream()), "clear GPU memory");
    return memory;
  }

  const int device_;
  KernelLoader& kernels_;
  WindowPool& pool_;
  RingPool& rings_;
  std::list<Window> windows_;
  std::unique_ptr<QueueResources> owned_ = std::make_unique<QueueResources>();
  WindowMapping* own_mapping_ = nullptr;
  bool has_captured_ = false;
  std::uint32_t* closed_word_ = nullptr;
};

}  // namespace

std::unique_ptr<QueueDevice> make_hip_queue(int device, KernelLoader& kernels, WindowPool& pool,
                                            RingPool& rings) {
  return std::make_unique<HipQueue>(device, kernels, pool, rings);
}

}  // namespace gloo_rocm
