// Gloo's collectives that reduce, and the conversions of its float16.

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "compat/collectives.h"
#include "compat/memory.h"
#include "gloo/common/aligned_allocator.h"
#include "gloo/types.h"
#include "gloo_rocm/float16.h"

namespace gloo::compat {
namespace {

using gloo_rocm::DataType;
using gloo_rocm::ReduceOp;

struct Arithmetic {
  DataType type;
  gloo_rocm::Reduction op;
};

// An opaque element passes for any type of its size, which is a power of two up to 16.
DataType type_of(Encoding encoding, std::size_t size) {
  using enum DataType;
  const int width = std::countr_zero(size);
  if (encoding == Encoding::bfloat) return bfloat16;
  if (encoding == Encoding::ieee) return std::array{DataType::float16, float32, float64}[width - 1];
  if (encoding == Encoding::signed_integer) return std::array{int8, int16, int32, int64}[width];
  return std::array{uint8, uint16, uint32, uint64, complex128}[width];
}

// None if the communicator has no type of the element's size, and so would cut elements apart.
std::optional<Arithmetic> arithmetic_of(const Request& request) {
  const auto& [size, encoding, own] = request.element;
  if (Combine* const* function = request.function.target<Combine*>()) {
    constexpr std::array kOps{ReduceOp::sum, ReduceOp::product, ReduceOp::max, ReduceOp::min};
    const auto found = std::ranges::find(own, *function);
    if (found != own.end()) return Arithmetic{type_of(encoding, size), kOps[found - own.begin()]};
  }
  if (size > 16 || !std::has_single_bit(size)) return std::nullopt;
  const auto apply = [&request](void* total, const void* next, std::size_t count) {
    request.function(total, total, next, count);
  };
  return Arithmetic{type_of(Encoding::opaque, size),
                    gloo_rocm::Reduction::custom(apply, /*is_commutative=*/true)};
}

// What this rank contributes: its one input, or the reduction of several in the first output.
const Memory& contribution(const Request& request) {
  const std::vector<Memory>& inputs = request.inputs.empty() ? request.outputs : request.inputs;
  if (inputs.size() == 1 || inputs[0].bytes == 0) return inputs[0];
  const Memory& total = request.outputs[0];
  // An input that is also the first output is read first, before it is overwritten.
  auto first = std::ranges::find(inputs, total.data, &Memory::data);
  if (first == inputs.end()) first = inputs.begin();
  const void* so_far = first->data;
  for (const Memory& next : inputs) {
    if (&next == &*first) continue;
    request.function(total.data, so_far, next.data, total.bytes / request.element.size);
    so_far = total.data;
  }
  return total;
}

// For elements of any size: each rank fetches its share from all, and applies the function itself.
class OwnShare {
 public:
  OwnShare(gloo_rocm::Communicator& comm, const Request& request, const Memory& input,
           const std::vector<std::size_t>& shares, const gloo_rocm::CallOptions& options)
      : bytes_(shares[comm.rank()]), parts_(bytes_ * comm.size()) {
    comm.all_to_allv(cut(input.data, shares),
                     cut(parts_.data(), std::vector(shares.size(), bytes_)), options);
    for (std::size_t offset = bytes_; offset < parts_.size(); offset += bytes_) {
      request.function(parts_.data(), parts_.data(), parts_.data() + offset,
                       bytes_ / request.element.size);
    }
  }

  gloo_rocm::ConstBuffer result() const { return {parts_.data(), bytes_}; }

 private:
  std::size_t bytes_;
  std::vector<std::byte, aligned_allocator<std::byte, 4096>> parts_;
};

std::vector<std::size_t> even_shares(const Request& request, std::size_t ranks) {
  const std::size_t count = request.outputs[0].bytes / request.element.size;
  std::vector<std::size_t> shares(ranks);
  for (std::size_t rank = 0; rank < ranks; ++rank)
    shares[rank] = (count + rank) / ranks * request.element.size;
  return shares;
}

}  // namespace

void run_allreduce(gloo_rocm::Communicator& comm, const Request& request,
                   const gloo_rocm::CallOptions& options) {
  const std::optional<Arithmetic> native = arithmetic_of(request);
  if (request.is_on_device)
    return comm.allreduce_replicas(views(request, request.outputs, native->type), native->op,
                                   options);
  const Memory& input = contribution(request);
  const Memory& output = request.outputs[0];
  if (native) {
    comm.allreduce(view(request, input, native->type), view(request, output, native->type),
                   native->op, options);
  } else {
    const std::vector<std::size_t> shares = even_shares(request, comm.size());
    const OwnShare share(comm, request, input, shares, options);
    comm.allgatherv(share.result(), cut(output.data, shares), options);
  }
  spread(request, output.bytes);
}

void run_reduce(gloo_rocm::Communicator& comm, const Request& request,
                const gloo_rocm::CallOptions& options) {
  const Memory& input = contribution(request);
  const Memory& output = request.outputs[0];
  if (const std::optional<Arithmetic> native = arithmetic_of(request)) {
    return comm.reduce(view(request, input, native->type), view(request, output, native->type),
                       request.root, native->op, options);
  }
  const std::vector<std::size_t> shares = even_shares(request, comm.size());
  const OwnShare share(comm, request, input, shares, options);
  comm.gatherv(share.result(), cut(output.data, shares), request.root, options);
}

void run_reduce_scatter(gloo_rocm::Communicator& comm, const Request& request,
                        const gloo_rocm::CallOptions& options) {
  const Memory& data = contribution(request);
  const std::vector<std::size_t>& shares = request.output_shares;
  const Memory own(start_of(data) + offset_of(shares, comm.rank()), shares[comm.rank()]);
  if (const std::optional<Arithmetic> native = arithmetic_of(request)) {
    comm.reduce_scatterv(cut(data.data, shares, native->type), view(request, own, native->type),
                         native->op, options);
    copy_bytes(data.data, own.data, own.bytes);
  } else {
    copy_bytes(data.data, OwnShare(comm, request, data, shares, options).result().data(),
               own.bytes);
  }
  spread(request, own.bytes);
}

void reduce_locally(const Request& request) {
  check(request, 0, 1);
  spread(request, contribution(request).bytes);
}

std::uint16_t narrow_to_half(float value) noexcept {
  return gloo_rocm::Float16(value).bits();
}

float widen_half(std::uint16_t bits) noexcept {
  return gloo_rocm::Float16::from_bits(bits);
}

}  // namespace gloo::compat
