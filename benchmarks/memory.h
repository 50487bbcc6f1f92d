// A buffer of the benchmark, on the host or on a GPU: filling it and finding wrong elements in it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "benchmarks/group.h"
#include "benchmarks/pattern.h"
#include "benchmarks/workload.h"
#include "gloo_rocm/buffer.h"

namespace gloo_rocm::bench {

/// Copies share their memory. Each workload uses the start of it.
class Memory {
 public:
  /// Host memory is resident on return. Throws if there is not enough.
  Memory(std::uint64_t bytes, std::optional<Gpu> gpu);

  Buffer buffer(const Workload& work) const;

  /// Writes `pattern` over and over.
  void fill(const Workload& work, const Pattern& pattern) const;

  /// The number of elements whose bits are not what fill() would have written.
  std::uint64_t count_wrong(const Workload& work, const Pattern& pattern) const;

 private:
  std::byte* data() const { return static_cast<std::byte*>(storage_.get()); }
  void copy(void* to, const void* from, std::size_t bytes) const;

  std::optional<Gpu> gpu_;
  std::shared_ptr<void> storage_;
};

}  // namespace gloo_rocm::bench
