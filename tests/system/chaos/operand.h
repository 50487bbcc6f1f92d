// The values of one input or output, in host memory or in the fake runtime's device memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tests/gloo_rocm/hip/gpu_memory.h"

namespace gloo_rocm::chaos {

using Values = std::vector<std::uint32_t>;

enum class Memory : std::uint8_t { host, device };

class Operand {
 public:
  Operand(Values values, Memory memory) : values_(std::move(values)) {
    if (memory == Memory::host || values_.empty()) return;
    const auto raw = std::as_bytes(std::span(values_));
    device_.emplace(reference::Bytes(raw.begin(), raw.end()));
  }

  Buffer buffer() {
    return device_ ? device_->view(0, values_.size(), DataType::uint32) : std::span(values_);
  }

  const Values& read() {
    if (device_) std::memcpy(values_.data(), device_->read().data(), bytes());
    return values_;
  }

  void fill(std::uint32_t value) {
    std::ranges::fill(values_, value);
    if (!device_) return;
    const PinnedMemory pinned = allocate_pinned(bytes());
    std::memcpy(pinned.get(), values_.data(), bytes());
    hipStream_t stream = device_->stream();
    check(hipMemcpyAsync(device_->data(), pinned.get(), bytes(), hipMemcpyDefault, stream), "fill");
    check(hipStreamSynchronize(stream), "fill");
  }

 private:
  std::size_t bytes() const { return std::span(values_).size_bytes(); }

  Values values_;
  std::optional<GpuMemory> device_;
};

}  // namespace gloo_rocm::chaos
