// The benchmark's buffers, on the host or on a GPU: filling them and finding wrong elements.
// On a GPU both use the default stream, so no rank of this process may have a call under way.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "benchmarks/check/pattern.h"
#include "benchmarks/workload/backend.h"
#include "benchmarks/workload/workload.h"
#include "gloo_rocm/buffer.h"

namespace gloo_rocm::bench {

/// Copies of a Memory share its buffers.
class Memory {
 public:
  /// `count` buffers of `bytes` each. Host memory is resident on return. Throws if there is not
  /// enough memory.
  Memory(int count, std::uint64_t bytes, const std::optional<Gpu>& gpu);

  const std::optional<Gpu>& gpu() const { return gpu_; }

  /// As many buffers as `work` needs, cut to its length.
  std::vector<Buffer> buffers(const Workload& work) const;

  /// Writes `pattern` over and over into a segment of this memory.
  void fill(const Buffer& segment, const Pattern& pattern) const;

  /// The number of elements whose bits are not what fill() would have written.
  std::uint64_t count_wrong(const Buffer& segment, const Pattern& pattern) const;

 private:
  void copy(void* to, const void* from, std::size_t bytes) const;

  std::optional<Gpu> gpu_;
  std::vector<std::shared_ptr<void>> storage_;
};

}  // namespace gloo_rocm::bench
