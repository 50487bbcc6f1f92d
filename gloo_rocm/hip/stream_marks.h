// Marks on the callers' streams. A stream passes a mark by writing to a counter in pinned memory,
// so polling never touches the stream, which its owner may by then have destroyed or be capturing.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/hip/devices.h"
#include "gloo_rocm/hip/free_list.h"
#include "gloo_rocm/hip/graph.h"
#include "gloo_rocm/hip/kernel_loader.h"
#include "support/deadline.h"

namespace gloo_rocm {

/// One GPU's marks. Thread-safe. Construct it, and call mark(), within a DeviceScope of that GPU.
///
/// No mark passes before the kernels are loaded. Loading starts once a stream has reached a mark,
/// since until then the GPU may be waiting for runtime calls that the loading would block.
class StreamMarks {
 public:
  explicit StreamMarks(int device) : kernels_(device) {}

  std::shared_ptr<StreamMark> mark(hipStream_t stream) {
    // The call would run now, on data that the graph has yet to compute, and never on a replay.
    if (capture_of(stream))
      throw InvalidArgument(
          "the buffer's stream is being captured, and only the calls of enqueue() can be part of a "
          "graph");
    const std::shared_ptr<Counter> counter = counters_.lease(
        SIZE_MAX, [this](std::list<Counter>& made) { made.emplace_back(new_word(), *this); });
    counter->advance_on(stream);
    return counter;
  }

  KernelLoader& kernels() { return kernels_; }

  /// Whether a caller's stream has yet to pass a mark of a call that has failed.
  bool is_stuck() { return counters_.is_stuck(); }

  /// Whether hipDeviceReset() has destroyed the streams and the memory on this GPU. Pinned memory
  /// would not tell, because on a host with several GPUs HIP keeps it.
  bool has_been_reset() const { return allocation_id(sample_.get()) != sample_id_; }

 private:
  class Counter final : public StreamMark {
   public:
    Counter(std::uint64_t* word, StreamMarks& owner) : word_(word), owner_(owner) {}

    void advance_on(hipStream_t stream) {
      check(hipStreamWriteValue64(stream, word_, expected_ + 1, 0), "mark the buffer's stream");
      ++expected_;
      next_check_ = Clock::now() + kCheckInterval;
    }

    // A GPU that has failed never writes the counter, but then reports its error on every stream.
    bool has_passed() override {
      if (is_reusable()) return owner_.kernels_.poll();
      if (Clock::now() >= next_check_ && !owner_.kernels_.is_loading()) {
        has_completed(owner_.idle_stream_);
        next_check_ = Clock::now() + kCheckInterval;
      }
      return false;
    }

    bool is_reusable() const noexcept { return std::atomic_ref(*word_).load() == expected_; }

   private:
    static constexpr std::chrono::milliseconds kCheckInterval{10};

    std::uint64_t* word_;
    StreamMarks& owner_;
    std::uint64_t expected_ = 0;
    Clock::time_point next_check_;
  };

  static constexpr std::size_t kPageWords = 512;

  std::uint64_t* new_word() {
    const std::lock_guard lock(pages_mutex_);
    if (words_ == pages_.size() * kPageWords)
      pages_.push_back(allocate_pinned(kPageWords * sizeof(std::uint64_t)));
    auto* page = reinterpret_cast<std::uint64_t*>(pages_.back().get());
    return std::construct_at(page + words_++ % kPageWords, 0);
  }

  std::mutex pages_mutex_;
  std::vector<PinnedMemory> pages_;
  std::size_t words_ = 0;

  const DeviceMemory sample_ = allocate_on_device(1);
  const std::optional<std::uint64_t> sample_id_ = allocation_id(sample_.get());
  GpuStream idle_stream_ = make_stream();
  FreeList<Counter> counters_;
  KernelLoader kernels_;
};

}  // namespace gloo_rocm
