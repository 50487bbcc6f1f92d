// A call's tensors as the library's buffers.
// A tensor that is not contiguous goes through a contiguous staging tensor. All memory is held
// for as long as the operands live, so the caching allocator cannot reuse it early, on any stream.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <cstdint>
#include <list>
#include <span>
#include <torch/csrc/distributed/c10d/Types.hpp>
#include <vector>

#include "gloo_rocm/buffer.h"
#include "gloo_rocm/reduction.h"
#include "python/backend/storage_hold.h"

namespace gloo_rocm::pytorch {

using Tensors = std::vector<at::Tensor>;

enum class Access : std::uint8_t { read, write, update };

class Operands {
 public:
  /// `usage` says which call the operands are for.
  explicit Operands(const Usage& usage = {}) : usage_(usage) {}

  /// A GPU tensor's buffer is ordered on the current stream. A dtype that the library lacks is
  /// taken as bytes. It first waits for the pending calls that use the same memory, unless the
  /// library orders them.
  Buffer take(const at::Tensor& tensor, Access access) {
    return take_apart_from({}, nullptr, tensor, access);
  }
  std::vector<Buffer> take(const Tensors& tensors, Access access);

  /// take(), but a tensor that overlaps any of the `others` is staged too. The exception is an
  /// in-place call: a tensor that starts at `place`, and overlaps just one of the `others`.
  Buffer take_apart_from(std::span<const Buffer> others, const void* place,
                         const at::Tensor& tensor, Access access);

  bool has_staged_outputs() const;

  /// Lets later calls wait for `work`.
  void publish(const c10::intrusive_ptr<c10d::Work>& work);

  /// Brings the results to where their tensors' storages now are, and waits for that.
  void write_back() const;

  /// Queues the copies from the staging tensors to the outputs on the current stream.
  void enqueue_write_back() const;

  /// Gives the memory back to its storages.
  void release() noexcept;

 private:
  struct Operand {
    Operand(const at::Tensor& tensor, Access how) : hold(tensor), access(how) {}

    StorageHold hold;
    Access access;
    at::Tensor staging;
  };

  Usage usage_of(Access access, bool is_staged) const;
  void await_pending_users(const Operand& operand, bool is_staged) const;

  Usage usage_;
  std::list<Operand> operands_;
};

/// Refuses outputs that have a byte in common.
void require_apart(const Tensors& outputs);

/// Lets autograd know that the tensors have been overwritten.
void tell_autograd(const Tensors& outputs);

/// For a call of several steps: `inputs`, with a copy in place of each that overlaps one of the
/// `outputs`, which earlier steps write.
Tensors apart_from(at::TensorList outputs, at::TensorList inputs);

/// Refuses tensors whose dtype the library cannot reduce.
Reduction reduction_of(const c10d::ReduceOp& op, at::TensorList tensors);

}  // namespace gloo_rocm::pytorch
