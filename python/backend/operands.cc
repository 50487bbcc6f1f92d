#include "python/backend/operands.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <bit>
#include <optional>

#include "python/backend/errors.h"
#include "python/backend/streams.h"
#include "python/backend/tensor_work.h"

namespace gloo_rocm::pytorch {
namespace {

std::optional<DataType> data_type_for(at::ScalarType type) {
  switch (type) {
    case at::kBool: return DataType::boolean;
    case at::kChar: return DataType::int8;
    case at::kByte: return DataType::uint8;
    case at::kShort: return DataType::int16;
    case at::kUInt16: return DataType::uint16;
    case at::kInt: return DataType::int32;
    case at::kUInt32: return DataType::uint32;
    case at::kLong: return DataType::int64;
    case at::kUInt64: return DataType::uint64;
    case at::kHalf: return DataType::float16;
    case at::kBFloat16: return DataType::bfloat16;
    case at::kFloat: return DataType::float32;
    case at::kDouble: return DataType::float64;
    case at::kComplexFloat: return DataType::complex64;
    case at::kComplexDouble: return DataType::complex128;
    case at::kFloat8_e4m3fn: return DataType::float8_e4m3;
    case at::kFloat8_e5m2: return DataType::float8_e5m2;
    case at::kFloat8_e4m3fnuz: return DataType::float8_e4m3_fnuz;
    case at::kFloat8_e5m2fnuz: return DataType::float8_e5m2_fnuz;
    default: return std::nullopt;
  }
}

Buffer buffer_of(const at::Tensor& tensor, Access access) {
  // Asking for write access would copy a copy-on-write tensor.
  void* data = access == Access::read ? const_cast<void*>(tensor.const_data_ptr())
                                      : tensor.mutable_data_ptr();
  const std::optional<DataType> type = data_type_for(tensor.scalar_type());
  const Buffer buffer =
      type ? Buffer(data, tensor.numel(), *type) : Buffer(data, tensor.nbytes(), DataType::uint8);
  if (tensor.is_cpu()) return buffer;
  return buffer.on_device(handle_of(current_stream(tensor.device())));
}

bool overlap(const Buffer& a, const Buffer& b) {
  const auto start = [](const Buffer& each) { return std::bit_cast<std::uintptr_t>(each.data()); };
  const auto end = [&](const Buffer& each) {
    return start(each) + each.count() * size_of(each.type());
  };
  return std::max(start(a), start(b)) < std::min(end(a), end(b));
}

void require_dense(const at::Tensor& tensor) {
  if (!tensor.is_cpu() && !tensor.is_cuda())
    refuse_call("a tensor is on ", tensor.device(), ", but must be on the CPU or a GPU");
  if (tensor.is_quantized() || tensor.is_nested())
    refuse_call("a tensor is ", tensor.is_nested() ? "nested" : "quantized", ", but must be dense");
  if (tensor.layout() != at::kStrided) {
    refuse_call("a tensor has the layout ", tensor.layout(),
                ", but must be dense; only all_reduce takes a sparse one, in COO form");
  }
}

// A sharded model frees the memory of its parameters, and they keep their shapes.
void require_memory(const at::Tensor& tensor) {
  const std::size_t needed = at::detail::computeStorageNbytes(
      tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  if (needed > tensor.storage().nbytes()) {
    refuse_call("a tensor needs ", needed, " bytes of its storage, which has been resized to ",
                tensor.storage().nbytes());
  }
}

// The regions of the tensors that have elements.
std::vector<Region> regions_of(at::TensorList tensors) {
  std::vector<Region> regions;
  for (const at::Tensor& tensor : tensors) {
    require_dense(tensor);
    require_memory(tensor);
    if (tensor.numel() > 0) regions.emplace_back(tensor);
  }
  return regions;
}

double factor_of(const c10d::ReduceOp& op) {
  const auto* factor = dynamic_cast<const c10d::NCCLPreMulSumSupplement*>(op.supplement_.get());
  if (factor == nullptr) refuse_call("PREMUL_SUM has no factor");
  const at::Tensor& tensor = factor->tensor_factor;
  if (!tensor.defined()) return factor->double_factor;
  if (tensor.is_cuda()) refuse_capture(tensor.device(), "a PREMUL_SUM whose factor is on the GPU");
  return tensor.item<double>();
}

}  // namespace

std::vector<Buffer> Operands::take(const Tensors& tensors, Access access) {
  std::vector<Buffer> buffers;
  buffers.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) buffers.push_back(take(tensor, access));
  return buffers;
}

Buffer Operands::take_apart_from(std::span<const Buffer> others, const void* place,
                                 const at::Tensor& tensor, Access access) {
  require_dense(tensor);
  require_memory(tensor);
  // buffer_of() comes before the hold, since it gives a copy-on-write tensor new memory.
  const Buffer buffer = buffer_of(tensor, access);
  if (tensor.numel() == 0) return buffer;
  Operand& operand = operands_.emplace_back(tensor, access);
  const auto conflicts = [&buffer](const Buffer& other) { return overlap(buffer, other); };
  const bool needs_staging =
      !tensor.is_contiguous() || tensor.is_conj() || tensor.is_neg() ||
      std::ranges::count_if(others, conflicts) > (buffer.data() == place ? 1 : 0);
  await_pending_users(operand, needs_staging);
  if (!needs_staging) return buffer;
  if (access != Access::read && operand.hold.region().may_overlap_itself()) {
    refuse_call(
        "an output has several elements in one place, as after expand() or unfold(); "
        "clone it first");
  }

  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  operand.staging = at::empty(tensor.sizes(), tensor.options());
  if (access != Access::write) operand.staging.copy_(tensor);
  return buffer_of(operand.staging, access);
}

Usage Operands::usage_of(Access access, bool is_staged) const {
  return {usage_.call, usage_.group, usage_.tag, access != Access::read, is_staged};
}

// The library orders a group's collectives with one tag, and a receive after a send, but it cannot
// see the tensor behind a staging tensor. A message does not wait for another message, since the
// peer may be waiting in the same way.
void Operands::await_pending_users(const Operand& operand, bool is_staged) const {
  using enum Usage::Call;
  const Usage own = usage_of(operand.access, is_staged);
  const auto matters = [&own](const Usage& earlier) {
    if (!own.writes && !earlier.writes) return false;
    if (own.call == receive && earlier.call == receive) return false;
    const bool is_ordered = own.call == collective
                                ? earlier.call == collective && own.tag == earlier.tag
                                : own.call == receive && earlier.call == send;
    return !is_ordered || own.group != earlier.group || own.is_staged || earlier.is_staged;
  };
  for (const auto& [earlier, handle] : operand.hold.pending_users(matters)) {
    const c10::intrusive_ptr<c10d::Work> work = handle.lock();
    if (!work) continue;
    // After Ctrl-C in a blocking call, the program has no handle with which it could wait.
    const bool may_never_end =
        earlier.call == receive || (earlier.call == send && own.call == receive);
    if (may_never_end && !static_cast<const TensorWork&>(*work).is_abandoned()) {
      refuse_call("a tensor overlaps that of a pending ", earlier.call == send ? "send" : "recv",
                  "; wait for that call first");
    }
    work->wait();
  }
}

bool Operands::has_staged_outputs() const {
  return std::ranges::any_of(operands_, [](const Operand& operand) {
    return operand.staging.defined() && operand.access != Access::read;
  });
}

void Operands::publish(const c10::intrusive_ptr<c10d::Work>& work) {
  for (Operand& operand : operands_) {
    const bool is_staged = operand.staging.defined();
    if (is_staged && operand.access == Access::read) continue;
    operand.hold.publish(usage_of(operand.access, is_staged),
                         c10::weak_intrusive_ptr<c10d::Work>(work));
  }
}

void Operands::write_back() const {
  std::vector<std::pair<at::Tensor, at::Tensor>> copies;  // Each target before its source.
  std::vector<std::unique_ptr<StorageHold>> targets;
  for (const auto& [hold, access, staging] : operands_) {
    if (access == Access::read || (!hold.has_moved() && !staging.defined())) continue;
    if (const auto& target = targets.emplace_back(hold.follow()))
      copies.emplace_back(target->region().view(),
                          staging.defined() ? staging : hold.region().view());
  }
  for (auto next = copies.begin(); next != copies.end();) {
    const c10::Device device = next->first.device();
    run_on_side_stream(device, [&] {
      for (; next != copies.end() && next->first.device() == device; ++next)
        next->first.copy_(next->second);
    });
  }
}

void Operands::enqueue_write_back() const {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  for (const auto& [hold, access, staging] : operands_) {
    if (access != Access::read && staging.defined()) hold.region().view().copy_(staging);
  }
}

void Operands::release() noexcept {
  for (Operand& operand : operands_) operand.hold.release();
}

void require_apart(const Tensors& outputs) {
  // A sparse output gets new memory.
  if (outputs.size() < 2 || outputs.front().is_sparse()) return;
  const std::vector<Region> regions = regions_of(outputs);
  std::vector<const Region*> in_order;
  for (const Region& region : regions) in_order.push_back(&region);
  std::ranges::sort(in_order, {}, &Region::start);
  for (auto first = in_order.begin(); first != in_order.end(); ++first) {
    for (auto next = first + 1; next != in_order.end() && (*next)->start() < (*first)->end();
         ++next) {
      if ((*first)->overlaps(**next)) refuse_call("two buffers that it writes overlap");
    }
  }
}

void tell_autograd(const Tensors& outputs) {
  for (const at::Tensor& output : outputs) {
    if (!output.is_inference()) output.unsafeGetTensorImpl()->bump_version();
  }
}

Tensors apart_from(at::TensorList outputs, at::TensorList inputs) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  Tensors apart = inputs.vec();
  for (at::Tensor& input : apart) {
    const auto conflicts = [&input](const at::Tensor& output) {
      if (!output.is_alias_of(input)) return false;
      const std::vector<Region> both = regions_of({output, input});
      return both.size() == 2 && both[0].overlaps(both[1]);
    };
    if (std::ranges::any_of(outputs, conflicts)) input = input.clone();
  }
  return apart;
}

Reduction reduction_of(const c10d::ReduceOp& op, at::TensorList tensors) {
  for (const at::Tensor& tensor : tensors) {
    if (!data_type_for(tensor.scalar_type()))
      refuse_call("tensors of ", tensor.scalar_type(), " can be moved, but not reduced");
  }
  switch (op.op_) {
    case c10d::ReduceOp::SUM: return ReduceOp::sum;
    case c10d::ReduceOp::AVG: return ReduceOp::average;
    case c10d::ReduceOp::PRODUCT: return ReduceOp::product;
    case c10d::ReduceOp::MIN: return ReduceOp::min;
    case c10d::ReduceOp::MAX: return ReduceOp::max;
    case c10d::ReduceOp::BAND: return ReduceOp::bit_and;
    case c10d::ReduceOp::BOR: return ReduceOp::bit_or;
    case c10d::ReduceOp::BXOR: return ReduceOp::bit_xor;
    case c10d::ReduceOp::PREMUL_SUM: return Reduction::scaled_sum(factor_of(op));
    default: refuse_call(static_cast<int>(op.op_), " is not a ReduceOp");
  }
}

}  // namespace gloo_rocm::pytorch
