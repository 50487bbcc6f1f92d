// The sum of sparse tensors: every rank gets all ranks' entries, and adds up coinciding entries.
//
// An allgather tells how many each rank has. The entries follow as messages, because a second
// collective would start at no fixed place among the collectives that the caller has started since.

#include <ATen/ATen.h>
#include <ATen/native/SparseTensorUtils.h>

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <utility>

#include "python/backend/backend.h"
#include "python/backend/errors.h"
#include "python/backend/streams.h"

namespace gloo_rocm::pytorch {
namespace {

// PyTorch passes a complex tensor as a real view, which in inference mode does not know its base.
bool may_be_untraceable_view(const at::Tensor& tensor) {
  if (!tensor.is_inference() || tensor.dense_dim() == 0 || tensor.size(-1) != 2) return false;
  const at::Tensor& values = at::sparse::get_sparse_impl(tensor)->values();
  return tensor.is_floating_point() && values.storage().use_count() > 1;
}

// PyTorch would round a narrow float after each addition.
at::Tensor coalesced(const at::Tensor& tensor) {
  if (tensor.is_coalesced() || !at::isReducedFloatingType(tensor.scalar_type()))
    return tensor.coalesce();
  return tensor.to(at::kFloat).coalesce().to(tensor.scalar_type());
}

// This rank's contribution. The entries are joined first, so that each sum is rounded once.
at::Tensor local_sum(const Tensors& replicas) {
  const at::Tensor& first = replicas.front();
  if (replicas.size() == 1) return coalesced(first);
  Tensors indices;
  Tensors values;
  for (const at::Tensor& each : replicas) {
    if (each.sizes() != first.sizes() || each.sparse_dim() != first.sparse_dim() ||
        each.scalar_type() != first.scalar_type())
      refuse_call("the tensors of a sparse all_reduce differ in their shapes or dtypes");
    indices.push_back(each._indices().to(first.device()));
    values.push_back(each._values().to(first.device()));
  }
  return coalesced(at::_sparse_coo_tensor_unsafe(at::cat(indices, 1), at::cat(values),
                                                 first.sizes(), first.options()));
}

class SparseSum {
 public:
  // The entries travel through host memory in any case.
  SparseSum(Tensors replicas, int ranks, std::uint64_t tag, CallOptions options)
      : replicas_(std::move(replicas)), headers_(ranks), tag_(tag), options_(options) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    const at::Tensor own = local_sum(replicas_);
    own_ = {own._indices().t().cpu(), own._values().cpu()};
    header_.entries = own._nnz();
    c10::str(own.scalar_type(), " ", own.sizes(), " with ", own.sparse_dim(), " sparse dimensions")
        .copy(header_.form.data(), header_.form.size() - 1);
    for (const at::Tensor& tensor : replicas_) {
      if (!tensor.is_cpu()) streams_.push_back(current_stream(tensor.device()));
    }
    options_.block_for = {};
    options_.tag = 0;
  }

  void gather_headers(CallContext& call) {
    call.add(call.calls.allgather(std::as_bytes(std::span(&header_, 1)),
                                  std::as_writable_bytes(std::span(headers_)), call.options));
  }

  void exchange(TensorWork& work, Communicator& communicator) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    const std::vector<std::int64_t> counts = count_entries();
    const int rank = communicator.rank();
    for (std::size_t part = 0; part < own_.size(); ++part) {
      std::vector<std::int64_t> sizes = own_[part].sizes().vec();
      sizes.front() = std::reduce(counts.begin(), counts.end());
      all_[part] = at::empty(sizes, own_[part].options());
      const Tensors pieces = all_[part].split_with_sizes(counts);
      pieces[rank].copy_(own_[part]);
      const std::vector<Buffer> buffers = work.operands().take(pieces, Access::write);
      for (int peer = 0; peer < communicator.size(); ++peer) {
        if (peer == rank) continue;
        work.add(communicator.async().recv(buffers[peer], peer, tag_, options_));
        work.add(communicator.async().send(buffers[rank], peer, tag_, options_));
      }
    }
  }

  void add_up() {
    for (const at::Tensor& tensor : replicas_) add_up_in(tensor);
  }

 private:
  struct Header {
    std::int64_t entries = 0;
    std::array<char, 248> form{};
  };

  // Indices and values, with a row for each entry.
  using Entries = std::array<at::Tensor, 2>;

  void add_up_in(const at::Tensor& tensor) {
    const c10::Device device = tensor.device();
    run_on_side_stream(device, [&] {
      const at::Tensor sum = coalesced(
          at::_sparse_coo_tensor_unsafe(all_[0].t().contiguous().to(device), all_[1].to(device),
                                        tensor.sizes(), tensor.options()));
      replace(tensor, sum);
      // PyTorch passes a complex tensor as a real view, which does not share new entries with it.
      if (tensor.is_view() && tensor._base().is_complex() &&
          tensor.dim() == tensor._base().dim() + 1)
        replace(at::Tensor(tensor._base()), at::view_as_complex(sum));
    });
  }

  void replace(const at::Tensor& target, const at::Tensor& entries) {
    replaced_.insert(replaced_.end(), {target._indices(), target._values()});
    target.copy_(entries);
    // This memory belongs to the side stream, but is used on the caller's stream.
    for (const at::Tensor& part : {target._indices(), target._values()}) {
      for (const c10::Stream stream : streams_) {
        if (stream.device() == part.device()) part.record_stream(stream);
      }
    }
  }

  // All ranks see the same headers, so all ranks throw or none does.
  std::vector<std::int64_t> count_entries() const {
    std::vector<std::int64_t> counts;
    for (const Header& header : headers_) {
      if (header.form != headers_.front().form) {
        throw torch_error("mismatch error",
                          c10::str("ranks disagree in a sparse all_reduce: rank 0 has ",
                                   headers_.front().form.data(), ", but rank ", counts.size(),
                                   " has ", header.form.data()));
      }
      counts.push_back(header.entries);
    }
    return counts;
  }

  const Tensors replicas_;
  std::vector<c10::Stream> streams_;
  Header header_;
  std::vector<Header> headers_;
  Entries own_;
  Entries all_;
  Tensors replaced_;  // Freeing the caller's tensors may need the GIL, which a stage must not take.
  const std::uint64_t tag_;
  CallOptions options_;
};

}  // namespace

Backend::WorkPointer Backend::allreduce_sparse(Tensors& tensors,
                                               const c10d::AllreduceOptions& options) {
  const auto start = [&](CallContext& call) {
    if (tensors.empty() || !std::ranges::all_of(tensors, &at::Tensor::is_sparse))
      refuse_call("a sparse all_reduce takes only tensors in COO form");
    if (options.reduceOp.op_ != c10d::ReduceOp::SUM)
      refuse_call("sparse tensors can only be reduced with SUM");
    if (std::ranges::any_of(tensors, may_be_untraceable_view)) {
      refuse_call(
          "a complex sparse tensor that was made in inference mode cannot be given its "
          "result; clone it outside inference mode");
    }
    const std::uint64_t tag =
        kFirstSparseTag + kCallerTags * call.work.getSequencenumber() + call.options.tag;
    const auto sum = std::make_shared<SparseSum>(tensors, size_, tag, call.options);
    call.work.then([sum](TensorWork& work, Communicator& group) { sum->exchange(work, group); });
    call.work.then([sum](TensorWork& /*work*/, Communicator& /*group*/) { sum->add_up(); });
    sum->gather_headers(call);
  };
  return runner()->run({c10d::OpType::_ALLREDUCE_SPARSE, "gloo_rocm:sparse_all_reduce"}, tensors,
                       tensors, options, start);
}

}  // namespace gloo_rocm::pytorch
