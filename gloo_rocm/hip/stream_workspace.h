// The base of the GPU's workspaces. A workspace queues its copies and kernels on one stream for
// each lane of the executor, so that one lane's work overlaps other lanes' work and the network.
//
// Nothing that is queued on a stream waits for anything but the work queued before it. All other
// waiting happens on the host, so the scheme holds on a GPU with a single hardware queue.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "gloo_rocm/core/workspace.h"
#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/hip/resources.h"

namespace gloo_rocm {

/// The stream's GPU must be the thread's current GPU, except in is_idle().
class LaneStream {
 public:
  /// The tables are for the pointers of combines with more sources than KernelArguments holds.
  LaneStream(std::byte* host_table, std::byte* device_table, std::size_t table_bytes)
      : host_table_(host_table), device_table_(device_table), table_bytes_(table_bytes) {}

  void copy(void* to, const void* from, std::size_t bytes) const {
    if (bytes > 0 && to != from)
      check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream_.get()), "copy GPU memory");
  }

  void combine(Extent target, std::span<const std::byte* const> sources,
               const Arithmetic& arithmetic, const Schedule::Combine& combine) {
    if (target.bytes == 0) return;
    if (arithmetic.is_copy(combine)) return copy(target.data, sources[0], target.bytes);

    std::byte* table = device_table_ + table_used_;
    if (sources.size() > KernelArguments::kInlineSources) {
      const std::span pointers = std::as_bytes(sources);
      if (table_used_ + pointers.size() > table_bytes_)
        throw Error("a round combines too many sources");
      std::copy(pointers.begin(), pointers.end(), host_table_ + table_used_);
      copy(table, host_table_ + table_used_, pointers.size());
      table_used_ += pointers.size();
    }
    const auto [op, scaling] = arithmetic.kernel_for(combine);
    const KernelArguments arguments(target.data, sources, target.bytes, arithmetic.type, scaling,
                                    reinterpret_cast<const std::byte* const*>(table));
    check(launch(arguments, arithmetic.type, op, stream_.get()), "launch a reduction kernel");
  }

  /// Ends the work of a step. No further combine may be queued until is_idle().
  void record() {
    check(hipEventRecord(recorded_.get(), stream_.get()), "record a GPU event");
    is_busy_ = true;
    table_used_ = 0;
  }

  bool is_idle() {
    is_busy_ = is_busy_ && !has_completed(recorded_);
    return !is_busy_;
  }

  void synchronize() const { check(hipStreamSynchronize(stream_.get()), "finish the GPU's work"); }

  /// Cannot hang: the stream holds at most one step of the library's work, which awaits no peer.
  void abandon() noexcept {
    if (hipStreamSynchronize(stream_.get()) != hipSuccess) forget_last_error();
    table_used_ = 0;
  }

 private:
  GpuStream stream_ = make_stream();
  GpuEvent recorded_ = make_event();  // Follows all work on the stream.
  bool is_busy_ = false;              // `recorded_` has not been seen to complete.

  std::byte* host_table_;
  std::byte* device_table_;
  std::size_t table_bytes_;
  std::size_t table_used_ = 0;
};

/// Owns a workspace's streams and all its memory. `Interface` is a kind of DeviceWorkspace.
template <class Interface>
class StreamWorkspace : public Interface {
 public:
  /// Gives up the memory without freeing it.
  void leak() {
    for (DeviceMemory& memory : device_memory_) std::ignore = memory.release();
    for (PinnedMemory& memory : pinned_memory_) std::ignore = memory.release();
  }

  std::byte* bucket() override {
    const CurrentDevice current(device_);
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
  // may be filled again, and an ack may be sent.
  bool prepare(const Step& step) override {
    if (!std::exchange(has_staged_[step.lane], true)) stage(step);
    return lanes_[step.lane].is_idle();
  }

  bool is_finished() override { return std::ranges::all_of(lanes_, &LaneStream::is_idle); }

  void abandon() noexcept override {
    for (LaneStream& lane : lanes_) lane.abandon();
    has_staged_ = {};
  }

 protected:
  /// `device` must be the thread's current GPU. `max_sources` bounds the sources of all of a step's
  /// combines together.
  StreamWorkspace(int device, int lanes, std::size_t max_sources) : device_(device) {
    const std::size_t bytes = max_sources * sizeof(const std::byte*);
    while (std::ssize(lanes_) < lanes)
      lanes_.emplace_back(own(allocate_pinned(bytes)), own(allocate_on_device(bytes)), bytes);
  }

  /// Queues the copies that must precede a step's transfers.
  virtual void stage(const Step& step) = 0;

  std::byte* own(DeviceMemory memory) {
    return device_memory_.emplace_back(std::move(memory)).get();
  }
  std::byte* own(PinnedMemory memory) {
    return pinned_memory_.emplace_back(std::move(memory)).get();
  }

  Extent locate(const Step& step, const Operand& operand) const {
    return task_->layout->locate(operand, step.slice, scratch_[step.lane] + misalignment_);
  }

  const int device_;
  std::vector<LaneStream> lanes_;
  std::array<std::byte*, kMaxLanes> scratch_{};  ///< The derived class provides it.
  std::array<bool, kMaxLanes> has_staged_{};     ///< stage() has run for the lane's current step.
  const ScheduledTask* task_ = nullptr;
  std::vector<const std::byte*> sources_;

 private:
  std::vector<DeviceMemory> device_memory_;
  std::vector<PinnedMemory> pinned_memory_;
  std::byte* bucket_ = nullptr;
  std::size_t misalignment_ = 0;
};

}  // namespace gloo_rocm
