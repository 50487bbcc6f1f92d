// One of the library's streams, and the work that can be queued on it.
//
// Only kernels write to the caller's buffers, because a kernel can be cancelled and the runtime's
// copies cannot: see cancellation.h.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "gloo_rocm/core/task.h"
#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/hip/resources.h"
#include "support/deadline.h"

namespace gloo_rocm {

/// Construct it, and queue work on it, within a DeviceScope of its GPU.
class LaneStream {
 public:
  /// The combines that are queued until the next is_idle() may have `max_sources` sources together.
  /// upload() passes its data through `upload_bytes` of device memory.
  LaneStream(std::size_t max_sources, std::size_t upload_bytes)
      : table_bytes_(max_sources * sizeof(const std::byte*)),
        upload_bytes_(upload_bytes),
        pinned_(allocate_pinned(kTableStart + table_bytes_)),
        memory_(allocate_on_device(kTableStart + table_bytes_ + upload_bytes + sizeof(Pack))),
        state_(std::construct_at(reinterpret_cast<CancelState*>(pinned_.get()))) {
    check(hipMemsetAsync(memory_.get(), 0, kTableStart, use_stream()), "clear GPU memory");
  }

  hipStream_t stream() const { return stream_.get(); }

  /// The stream, for queueing work that is_idle() is to wait for.
  hipStream_t use_stream() {
    is_busy_ = true;
    return stream_.get();
  }

  /// Each kernel that is launched on the stream needs a token.
  CancelToken next_token() {
    return {++last_launch_, state_, reinterpret_cast<std::uint64_t*>(memory_.get())};
  }

  /// From any memory. The target must be the library's, since the copy may run after a failure.
  void copy_to_own_memory(const Copy& copy) {
    if (copy.bytes == 0) return;
    check(hipMemcpyAsync(copy.to, copy.from, copy.bytes, hipMemcpyDefault, use_stream()),
          "copy GPU memory");
  }

  /// Between places that this GPU's kernels can reach. No copy may be empty, or depend on another.
  void copy(std::span<const Copy> copies) {
    while (!copies.empty()) {
      const auto batch =
          copies.first(std::min<std::size_t>(copies.size(), CopyArguments::kMostCopies));
      check(launch(CopyArguments(next_token(), batch), use_stream()), "launch a copy kernel");
      copies = copies.subspan(batch.size());
    }
  }

  /// From the host or another GPU to this GPU. The runtime's copy engine crosses the bus, and a
  /// kernel takes the last step.
  void upload(std::span<const Copy> copies) {
    std::byte* const start = memory_.get() + kTableStart + table_bytes_;
    std::size_t used = 0;
    pieces_.clear();
    for (Copy rest : copies) {
      while (rest.bytes > 0) {
        if (used >= upload_bytes_) {
          copy(pieces_);
          pieces_.clear();
          used = 0;
        }
        // With the misalignment of its target, a piece is copied in packs.
        const std::size_t bytes = std::min(rest.bytes, upload_bytes_ - used);
        used += (misalignment_of(rest.to) - misalignment_of(start + used)) % sizeof(Pack);
        copy_to_own_memory({start + used, rest.from, bytes});
        pieces_.push_back({rest.to, start + used, bytes});
        used += bytes;
        rest = {rest.to + bytes, rest.from + bytes, rest.bytes - bytes};
      }
    }
    copy(pieces_);
  }

  /// `target` must not be empty.
  void combine(Extent target, std::span<const std::byte* const> sources, DataType type,
               const Arithmetic::Kernel& kernel) {
    const std::size_t place = kTableStart + table_used_;
    if (sources.size() > KernelArguments::kInlineSources) {
      const std::span pointers = std::as_bytes(sources);
      if (table_used_ + pointers.size() > table_bytes_)
        throw Error("a round combines too many sources");
      std::copy(pointers.begin(), pointers.end(), pinned_.get() + place);
      copy_to_own_memory({memory_.get() + place, pinned_.get() + place, pointers.size()});
      table_used_ += pointers.size();
    }
    const KernelArguments arguments(
        next_token(), target.data, sources, target.bytes, type, kernel.scaling,
        reinterpret_cast<const std::byte* const*>(memory_.get() + place));
    check(launch(arguments, type, kernel.op, use_stream()), "launch a reduction kernel");
  }

  bool is_idle() {
    if (is_busy_ && !has_completed(stream_)) return false;
    is_busy_ = false;
    last_finished_ = last_launch_;
    table_used_ = 0;
    return true;
  }

  /// The kernels that are queued and have not started will touch nothing.
  void cancel() noexcept { std::atomic_ref(state_->last_cancelled).store(last_launch_); }

  /// Call it after cancel(), which was called at `start`. The stream may still be busy afterwards.
  ///
  /// A kernel waits for nothing, and ends within milliseconds. But its end may not show, if later
  /// work of this stream is stuck behind another stream's, so even that wait has a limit.
  void await_started_kernels(Clock::time_point start) noexcept try {
    using namespace std::chrono_literals;
    const bool has_started = std::atomic_ref(state_->last_started).load() > last_finished_;
    const Clock::time_point end = start + (has_started ? 1000ms : 20ms);
    while (!is_idle() && Clock::now() < end) std::this_thread::sleep_for(50us);
  } catch (const std::exception&) {
    return;  // A GPU that has failed runs nothing more.
  }

 private:
  // The pinned memory holds the CancelState, and then the table: the pointers of combines with more
  // sources than KernelArguments holds. The device memory holds the verdict, a copy of that table,
  // and then the space for uploads.
  static constexpr std::size_t kTableStart = 256;

  std::size_t table_bytes_;
  std::size_t upload_bytes_;
  PinnedMemory pinned_;
  DeviceMemory memory_;
  CancelState* state_;
  GpuStream stream_ = make_stream();

  bool is_busy_ = false;  // Work has been queued since the stream was last seen idle.
  std::uint64_t last_launch_ = 0;
  std::uint64_t last_finished_ = 0;
  std::size_t table_used_ = 0;
  std::vector<Copy> pieces_;
};

}  // namespace gloo_rocm
