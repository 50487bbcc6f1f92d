// The base of the GPU's workspaces. A workspace queues its copies and kernels on one stream for
// each lane of the executor, so that one lane's work overlaps other lanes' work and the network.
//
// Nothing that is queued on a stream waits for anything but the work queued before it. All other
// waiting happens on the host, so the scheme holds on a GPU with a single hardware queue.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "gloo_rocm/core/workspace.h"
#include "gloo_rocm/hip/devices.h"
#include "gloo_rocm/hip/lane_stream.h"
#include "gloo_rocm/hip/ring_pool.h"

namespace gloo_rocm {

/// Owns a workspace's streams and all its memory.
class StreamWorkspace : public DeviceWorkspace {
 public:
  std::byte* bucket() override {
    const DeviceScope scope(device_);
    if (bucket_ == nullptr) bucket_ = own(allocate_on_device(kBucketBytes));
    return bucket_;
  }

  // Scratch gets the misalignment of the caller's data, so that kernels can use packs.
  void begin(const ScheduledTask& task) override {
    task_ = &task;
    const std::byte* output = task.layout->output.share(0).data;
    misalignment_ = misalignment_of(output != nullptr ? output : task.layout->input.share(0).data);
  }

  // An idle lane has also finished reading what its previous step received. So the receive buffer
  // may be filled again.
  bool prepare(const Step& step) override {
    if (!std::exchange(has_staged_[step.lane], true)) stage(step);
    return lanes_[step.lane].is_idle();
  }

  bool is_finished() override {
    return std::ranges::all_of(lanes_, &LaneStream::is_idle) &&
           std::ranges::all_of(other_gpus_, [](auto& entry) { return entry.second.is_idle(); });
  }

  // All streams are cancelled before the first wait, so that their waits overlap.
  void abandon() noexcept override {
    const Clock::time_point start = Clock::now();
    for_each_stream([](LaneStream& stream) { stream.cancel(); });
    for_each_stream([start](LaneStream& stream) { stream.await_started_kernels(start); });
    has_staged_ = {};
    is_abandoned_ = true;
  }

  /// False while work that was abandoned is still queued, on the GPU or on a network card.
  bool is_reusable() noexcept try {
    if (ring_ && ring_->is_shared()) return false;
    is_abandoned_ = is_abandoned_ && !StreamWorkspace::is_finished();
    return !is_abandoned_;
  } catch (const std::exception&) {
    return true;  // A GPU that has failed runs nothing more, and the next call will report it.
  }

 protected:
  /// `device` must be the thread's current GPU. LaneStream explains the last two arguments.
  StreamWorkspace(int device, int lanes, std::size_t max_sources, std::size_t upload_bytes)
      : device_(device) {
    while (std::ssize(lanes_) < lanes) lanes_.emplace_back(max_sources, upload_bytes);
  }

  /// Queues the copies that must precede a step's transfers.
  virtual void stage(const Step& step) = 0;

  std::byte* own(DeviceMemory memory) {
    return device_memory_.emplace_back(std::move(memory)).get();
  }
  std::byte* own(PinnedMemory memory) {
    return pinned_memory_.emplace_back(std::move(memory)).get();
  }
  const StagingRing& own_ring(std::size_t bytes) { return ring_.emplace(bytes).ring(); }

  Extent locate(const Step& step, const Operand& operand) const {
    return task_->layout->locate(operand, step.slice, scratch_[step.lane] + misalignment_);
  }

  /// Queues one of a step's combines, whose sources are in `sources_`.
  void queue_combine(const Step& step, const Schedule::Combine& combine) {
    const auto [target, bytes] = locate(step, combine.target);
    const Arithmetic& arithmetic = task_->arithmetic;
    LaneStream& lane = lanes_[step.lane];
    if (bytes == 0) return;
    if (!arithmetic.is_copy(combine))
      return lane.combine({target, bytes}, sources_, arithmetic.type,
                          arithmetic.kernel_for(combine));
    if (target == sources_[0]) return;

    // A replica may lie on another GPU, which this GPU's kernels cannot reach. Replicas are read
    // through scratch, and written by a task that does nothing but copy a finished result.
    const Copy copy{target, sources_[0], bytes};
    if (combine.target.area == Area::scratch) return lane.copy_to_own_memory(copy);
    const int holder = device_holding(target).value_or(device_);
    if (holder == device_) return lane.copy({&copy, 1});
    const DeviceScope scope(holder);
    const DeferredFrees frees(holder);
    other_gpus_.try_emplace(holder, 0, kOtherGpuBytes).first->second.upload({&copy, 1});
  }

  const int device_;
  std::vector<LaneStream> lanes_;
  std::array<std::byte*, kMaxLanes> scratch_{};  ///< The derived class provides it.
  std::array<bool, kMaxLanes> has_staged_{};     ///< stage() has run for the lane's current step.
  const ScheduledTask* task_ = nullptr;
  std::vector<const std::byte*> sources_;
  std::vector<Copy> copies_;

 private:
  static constexpr std::size_t kOtherGpuBytes = 4 << 20;

  template <class Visit>
  void for_each_stream(Visit visit) {
    for (LaneStream& lane : lanes_) visit(lane);
    for (auto& [device, stream] : other_gpus_) visit(stream);
  }

  std::map<int, LaneStream> other_gpus_;  // The streams that write to replicas, by GPU.
  std::vector<DeviceMemory> device_memory_;
  std::vector<PinnedMemory> pinned_memory_;
  std::optional<OwnedRing> ring_;
  std::byte* bucket_ = nullptr;
  std::size_t misalignment_ = 0;
  bool is_abandoned_ = false;
};

}  // namespace gloo_rocm
