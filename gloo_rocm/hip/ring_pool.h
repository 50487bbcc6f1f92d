// Owns the pinned memory that links use. A network card may still be using a ring when its user is
// gone, and the thread that learns of the card's end must not wait for the GPU to free the ring.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include "gloo_rocm/hip/resources.h"
#include "transport/staging_ring.h"

namespace gloo_rocm {

/// A ring and its memory.
class OwnedRing {
 public:
  explicit OwnedRing(std::size_t bytes)
      : memory_(allocate_pinned(bytes)),
        ring_(std::make_shared<StagingRing>(memory_.get(), bytes)) {}

  const StagingRing& ring() const { return *ring_; }

  /// Whether anybody else has a reference. Making a copy orders this after their last access.
  bool is_shared() const { return std::shared_ptr(ring_).use_count() > 2; }

 private:
  PinnedMemory memory_;
  std::shared_ptr<StagingRing> ring_;
};

/// Thread-safe.
class RingPool {
 public:
  std::shared_ptr<const StagingRing> allocate(std::size_t bytes) {
    std::list<OwnedRing> made;
    std::shared_ptr<const StagingRing> ring = made.emplace_back(bytes).ring().shared_from_this();
    const std::lock_guard lock(mutex_);
    rings_.splice(rings_.end(), made);
    return ring;
  }

  /// Frees the rings to which no reference is left. That waits for the GPU, but outside the lock.
  void free_unused() {
    std::list<OwnedRing> unused;
    const std::lock_guard lock(mutex_);
    for (auto next = rings_.begin(); next != rings_.end();) {
      const auto ring = next++;
      if (!ring->is_shared()) unused.splice(unused.end(), rings_, ring);
    }
  }

 private:
  std::mutex mutex_;
  std::list<OwnedRing> rings_;
};

}  // namespace gloo_rocm
