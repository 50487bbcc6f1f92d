// A message's memory as a link sees it: the host's as it is, and a GPU's through pinned memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/core/workspace.h"

namespace gloo_rocm {

/// Goes through a message from start to end, a chunk at a time. The caller's work on the memory
/// must have ended.
class ChunkStager {
 public:
  static constexpr std::size_t kChunk = Links::kLongestPeeked;

  /// `device` is null for host memory.
  ChunkStager(Extent memory, Device* device)
      : rest_(memory),
        staging_(device ? device->lease_small_pinned(small_pinned_round_bytes(1)) : nullptr) {}
  ChunkStager(const ChunkStager&) = delete;
  ChunkStager& operator=(const ChunkStager&) = delete;
  ~ChunkStager() {
    if (is_copying_) staging_->abandon();
  }

  bool is_on_device() const { return staging_ != nullptr; }
  bool is_at_end() const { return rest_.bytes == 0; }

  /// Whether the last fetch() or store() has taken effect. Nothing else may be done until it has.
  bool is_settled() { return !(is_copying_ = is_copying_ && !staging_->is_finished()); }

  /// The current chunk, in host memory.
  Extent chunk() const {
    return {staging_ ? staging_->pinned() : rest_.data, std::min(rest_.bytes, kChunk)};
  }

  /// Fills chunk() from the message, or the message from chunk().
  void fetch() { copy(chunk().data, rest_.data); }
  void store() { copy(rest_.data, chunk().data); }

  void next() { rest_ = {rest_.data + chunk().bytes, rest_.bytes - chunk().bytes}; }

 private:
  void copy(std::byte* to, const std::byte* from) {
    is_copying_ = is_on_device();
    if (is_copying_) staging_->start_copy(to, from, chunk().bytes);
  }

  Extent rest_;
  std::shared_ptr<PinnedWorkspace> staging_;
  bool is_copying_ = false;
};

}  // namespace gloo_rocm
