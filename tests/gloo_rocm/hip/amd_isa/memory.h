// The memory that a launch may use. A GPU address is a host address here, and each access is
// checked against the ranges that the test has allowed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/gloo_rocm/hip/amd_isa/fault.h"

namespace gloo_rocm::amd_isa {

enum class Access { load, store };

enum class MemoryKind {
  consistent,  ///< No GPU has such memory: it has no caches, and each store is seen at once.
  ordinary,    ///< From hipMalloc.
  window,      ///< GPU memory of the kind that L2 does not keep, where there is such a kind.
  pinned,      ///< From hipHostMalloc with hipHostMallocCoherent.
};

/// Caches read whole lines, so memory that has caches must be allocated in whole lines.
constexpr std::size_t kLineBytes = 128;

struct Location {
  std::byte* address;
  MemoryKind kind;
};

class Memory {
 public:
  void allow_loads(const void* start, std::size_t bytes, MemoryKind kind = MemoryKind::consistent) {
    ranges_.push_back({static_cast<std::byte*>(const_cast<void*>(start)), bytes, false, kind});
  }

  void allow_loads_and_stores(void* start, std::size_t bytes,
                              MemoryKind kind = MemoryKind::consistent) {
    ranges_.push_back({static_cast<std::byte*>(start), bytes, true, kind});
  }

  /// Throws a Fault unless a single range allows the whole access. Any alignment is allowed, since
  /// the compiler relies on the GPU's support for unaligned accesses.
  Location locate(std::uint64_t address, std::size_t bytes, Access access) {
    // Neighbouring lanes use the same range, so the search starts where the last search ended.
    for (std::size_t tried = 0; tried < ranges_.size(); ++tried) {
      const Range& range = ranges_[current_];
      const std::uint64_t offset = address - reinterpret_cast<std::uintptr_t>(range.start);
      const bool is_inside = offset < range.bytes && bytes <= range.bytes - offset;
      if (is_inside && (access == Access::load || range.is_writable))
        return {range.start + offset, range.kind};
      if (++current_ == ranges_.size()) current_ = 0;
    }
    throw Fault(access == Access::load ? "a load outside the readable operands"
                                       : "a store outside the writable operands");
  }

 private:
  struct Range {
    std::byte* start;
    std::size_t bytes;
    bool is_writable;
    MemoryKind kind;
  };

  std::vector<Range> ranges_;
  std::size_t current_ = 0;
};

}  // namespace gloo_rocm::amd_isa
