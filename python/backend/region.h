// Where a dense tensor's elements lie, as of the moment when it was looked at.
#pragma once

#include <ATen/core/DimVector.h>
#include <ATen/core/Tensor.h>

#include <cstdint>

namespace gloo_rocm::pytorch {

class Region {
 public:
  /// The tensor must have elements.
  explicit Region(const at::Tensor& tensor);

  /// The addresses of its first byte, and of the byte after its last.
  std::intptr_t start() const { return start_; }
  std::intptr_t end() const { return start_ + last_offset_ + item_bytes(); }

  /// Whether the two regions have a byte in common. Two columns of one matrix do not.
  bool overlaps(const Region& other) const;

  /// Whether its strides are such that two elements may lie in one place.
  bool may_overlap_itself() const;

  void shift(std::intptr_t bytes) { start_ += bytes; }

  /// A tensor on its elements, which owns no memory.
  at::Tensor view() const;

 private:
  std::intptr_t item_bytes() const {
    return static_cast<std::intptr_t>(options_.dtype().itemsize());
  }

  std::intptr_t start_;
  std::intptr_t last_offset_ = 0;
  at::DimVector sizes_;
  at::DimVector strides_;
  at::TensorOptions options_;
  bool is_conj_;
  bool is_neg_;
};

}  // namespace gloo_rocm::pytorch
