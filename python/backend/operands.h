// A call's tensors as the library's buffers.
//
// A tensor that is not one piece of memory gets a stand-in that is. All are held until the call has
// ended on the GPU too, so the caching allocator cannot reuse them early, whatever their stream.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/SmallVector.h>

#include <cstdint>
#include <span>
#include <torch/csrc/distributed/c10d/Types.hpp>
#include <utility>
#include <vector>

#include "gloo_rocm/buffer.h"
#include "gloo_rocm/reduction.h"

namespace gloo_rocm::pytorch {

using Tensors = std::vector<at::Tensor>;

enum class Access : std::uint8_t { read, write, update };

class Operands {
 public:
  /// A GPU tensor's buffer is ordered on the current stream. A dtype that the library lacks is
  /// taken as bytes.
  Buffer take(const at::Tensor& tensor, Access access) {
    return take_apart_from({}, nullptr, tensor, access);
  }
  std::vector<Buffer> take(const Tensors& tensors, Access access);

  /// With a stand-in also if it overlaps one of the `others`, unless just one, and at `place`.
  Buffer take_apart_from(std::span<const Buffer> others, const void* place,
                         const at::Tensor& tensor, Access access);

  bool must_write_back() const { return !stand_ins_.empty(); }

  /// Copies what the call has written into stand-ins to their tensors, and waits for that.
  void write_back() const;

 private:
  c10::SmallVector<at::Tensor, 2> held_;
  std::vector<std::pair<at::Tensor, at::Tensor>> stand_ins_;  // Each after its tensor.
};

/// Refuses tensors whose dtype the library cannot reduce.
Reduction reduction_of(const c10d::ReduceOp& op, at::TensorList tensors);

c10::Stream current_stream(c10::Device gpu);

/// A stream for work that the caller's, which may have gone on to other things, must not hold up.
c10::Stream side_stream(c10::Device gpu);

/// Runs PyTorch operations unseen by autograd, on a side stream, and waits for them.
void run_aside(c10::Device device, c10::function_ref<void()> operations);

}  // namespace gloo_rocm::pytorch
