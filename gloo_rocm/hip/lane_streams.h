// The streams on which a workspace queues its copies and kernels: one for each lane of the
// executor, so that one lane's work overlaps the other lanes' work and the network.
//
// Nothing that is queued on a stream waits for anything but the work queued before it. All other
// waiting happens on the host, so the scheme holds on a GPU with a single hardware queue.
#pragma once

#include <algorithm>
#include <span>
#include <tuple>
#include <vector>

#include "gloo_rocm/core/workspace.h"
#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/hip/resources.h"

namespace gloo_rocm {

/// The stream's GPU must be the thread's current GPU, except in is_idle().
class LaneStream {
 public:
  /// `max_sources` bounds the sources of all of a step's combines together.
  explicit LaneStream(std::size_t max_sources)
      : stream_(make_stream()),
        recorded_(make_event()),
        table_bytes_(max_sources * sizeof(const std::byte*)),
        host_table_(allocate_pinned(table_bytes_)),
        device_table_(allocate_on_device(table_bytes_)) {}

  void copy(void* to, const void* from, std::size_t bytes) const {
    if (bytes > 0 && to != from)
      check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream_.get()), "copy GPU memory");
  }

  void combine(Extent target, std::span<const std::byte* const> sources,
               const Arithmetic& arithmetic, const Schedule::Combine& combine) {
    if (target.bytes == 0) return;
    if (arithmetic.is_copy(combine)) return copy(target.data, sources[0], target.bytes);

    std::byte* table = device_table_.get() + table_used_;
    if (sources.size() > KernelArguments::kInlineSources) {
      const std::span pointers = std::as_bytes(sources);
      if (table_used_ + pointers.size() > table_bytes_)
        throw Error("a round combines too many sources");
      std::copy(pointers.begin(), pointers.end(), host_table_.get() + table_used_);
      copy(table, host_table_.get() + table_used_, pointers.size());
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

 private:
  friend class LaneStreams;

  GpuStream stream_;
  GpuEvent recorded_;     // Follows all work on the stream.
  bool is_busy_ = false;  // `recorded_` has not been seen to complete.

  // The table of pointers for combines with more sources than KernelArguments holds.
  std::size_t table_bytes_;
  std::size_t table_used_ = 0;
  PinnedMemory host_table_;
  DeviceMemory device_table_;
};

/// The streams of one workspace, and the device memory into which it packs fused calls.
class LaneStreams {
 public:
  /// `device` must be the thread's current GPU.
  LaneStreams(int device, int count, std::size_t max_sources) : device_(device) {
    while (std::ssize(lanes_) < count) lanes_.emplace_back(max_sources);
  }

  int device() const { return device_; }
  LaneStream& operator[](int index) { return lanes_[index]; }

  std::byte* bucket() {
    const CurrentDevice current(device_);
    if (!bucket_) bucket_ = allocate_on_device(kBucketBytes);
    return bucket_.get();
  }

  bool are_idle() { return std::ranges::all_of(lanes_, &LaneStream::is_idle); }

  /// Cannot hang: each stream holds at most one step of the library's work, which awaits no peer.
  void synchronize() noexcept {
    for (LaneStream& lane : lanes_) {
      if (hipStreamSynchronize(lane.stream_.get()) != hipSuccess) forget_last_error();
      lane.table_used_ = 0;
    }
  }

  /// Gives up the memory without freeing it.
  void leak() {
    std::ignore = bucket_.release();
    for (LaneStream& lane : lanes_) {
      std::ignore = lane.host_table_.release();
      std::ignore = lane.device_table_.release();
    }
  }

 private:
  int device_;
  std::vector<LaneStream> lanes_;
  DeviceMemory bucket_;
};

/// The misalignment of the caller's data. Scratch gets the same, so that kernels can use packs.
inline std::size_t misalignment_of(const Layout& layout) {
  const std::byte* output = layout.output.share(0).data;
  return misalignment_of(output != nullptr ? output : layout.input.share(0).data);
}

}  // namespace gloo_rocm
