// Small pieces of pinned memory, which are too costly to allocate one by one.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <deque>
#include <memory>

#include "gloo_rocm/core/queue_device.h"

namespace gloo_rocm {

/// One thread at a time may allocate, and any thread may drop a piece. The arena must outlive them.
class PinnedArena {
 public:
  explicit PinnedArena(QueueDevice& device) : device_(device) {}

  /// A chunk is used again once all its pieces have been dropped.
  std::shared_ptr<std::byte> allocate(std::size_t bytes) {
    bytes = divide_up(bytes, kBlockAlignment) * kBlockAlignment;
    if (current_ == nullptr || used_ + bytes > current_->memory.bytes) {
      const auto free = std::ranges::find_if(chunks_, [bytes](const Chunk& chunk) {
        return chunk.pieces == 0 && chunk.memory.bytes >= bytes;
      });
      current_ = free != chunks_.end() ? &*free : &add_chunk(std::max(bytes, kLeastChunkBytes));
      used_ = 0;
    }
    ++current_->pieces;
    used_ += bytes;
    return {current_->memory.data + used_ - bytes,
            [chunk = current_](std::byte* /*piece*/) { --chunk->pieces; }};
  }

 private:
  struct Chunk {
    Extent memory;
    std::atomic<std::size_t> pieces = 0;
  };

  static constexpr std::size_t kLeastChunkBytes = 64 << 10;

  Chunk& add_chunk(std::size_t bytes) {
    return chunks_.emplace_back(
        Extent{device_.allocate_pinned(bytes, QueueDevice::Lifetime::graphs), bytes});
  }

  QueueDevice& device_;
  std::deque<Chunk> chunks_;
  Chunk* current_ = nullptr;
  std::size_t used_ = 0;
};

}  // namespace gloo_rocm
