// Host memory that a call has for as long as it runs, so that idle communicators hold none.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace gloo_rocm {

/// Thread-safe. It must outlive its leases.
class ScratchPool {
 public:
  /// Of a lease. Only the pages that are touched cost memory.
  static constexpr std::size_t kBytes = 4 << 20;

  struct Return {
    ScratchPool* pool;
    void operator()(std::byte* memory) const noexcept;
  };
  using Lease = std::unique_ptr<std::byte, Return>;

  ScratchPool() { spare_.reserve(kMostSpare); }
  ScratchPool(const ScratchPool&) = delete;
  ScratchPool& operator=(const ScratchPool&) = delete;
  ~ScratchPool();

  /// Never waits, since a call that did could hold up the one that it waits for, on another rank.
  Lease lease();

 private:
  static constexpr std::size_t kMostSpare = 8;

  std::mutex mutex_;
  std::vector<std::byte*> spare_;
};

}  // namespace gloo_rocm
