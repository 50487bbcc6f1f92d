// The streams on which a workspace queues its copies and kernels.
//
// Nothing that is queued on a stream waits for anything but the work queued before it. All other
// waiting happens on the host, so the scheme holds on a GPU with a single hardware queue.
#pragma once

#include <span>
#include <vector>

#include "gloo_rocm/core/workspace.h"
#include "gloo_rocm/hip/resources.h"

namespace gloo_rocm {

/// Its GPU must be the current one, except for is_idle().
class Lane {
 public:
  /// `most_sources` bounds those of all of a step's combines together.
  explicit Lane(std::size_t most_sources);

  void copy(void* to, const void* from, std::size_t bytes) const;
  void combine(Extent target, std::span<const std::byte* const> sources,
               const Arithmetic& arithmetic, const Schedule::Combine& combine);

  /// Ends what a step queues. Nothing more may be combined until that is_idle().
  void mark();
  bool is_idle();

  /// Blocks until it is.
  void settle() const;

 private:
  friend class Lanes;

  Stream stream_;
  Event queued_;          // Follows all that is on the stream.
  bool is_busy_ = false;  // `queued_` has not been seen to happen.

  // For combines with more sources than a kernel's argument holds.
  std::size_t table_bytes_;
  std::size_t tabled_ = 0;
  PinnedMemory host_table_;
  DeviceMemory device_table_;
};

/// What every workspace on a GPU has. One lane's work overlaps the others', and the network's.
class Lanes {
 public:
  /// `device` must be the current one.
  Lanes(int device, int count, std::size_t most_sources);

  int device() const { return device_; }
  Lane& operator[](int index) { return lanes_[index]; }

  /// Allocated on first use.
  std::byte* bucket();

  bool are_idle();
  void settle() noexcept;

  /// Gives up its memory without freeing it.
  void leak();

 private:
  int device_;
  std::vector<Lane> lanes_;
  DeviceMemory bucket_;
};

/// How far an address is from a 16-byte boundary. Kernels are fast where all operands agree in it.
std::size_t phase_of(const std::byte* address);

/// That of the caller's data, for scratch to follow.
std::size_t phase_of(const Layout& layout);

}  // namespace gloo_rocm
