// Each of PyTorch's dense calls in terms of the library's calls.
//
// Forms that take a list always use the library's uneven calls: a rank cannot know whether the
// others' tensors are all of one size too.

#include <algorithm>
#include <numeric>

#include "python/backend/backend.h"
#include "python/backend/errors.h"

namespace gloo_rocm::pytorch {
namespace {

using c10d::OpType;

constexpr const char* kAllGather = "gloo_rocm:all_gather";
constexpr const char* kAllReduce = "gloo_rocm:all_reduce";
constexpr const char* kAllToAll = "gloo_rocm:all_to_all";
constexpr const char* kGather = "gloo_rocm:gather";
constexpr const char* kReduceScatter = "gloo_rocm:reduce_scatter";

template <class List>
void require_length(const List& list, std::size_t length, const char* what) {
  if (list.size() != length)
    refuse_call("the call needs ", length, " ", what, ", not ", list.size());
}

const at::Tensor& only(const Tensors& tensors) {
  require_length(tensors, 1, "tensor");
  return tensors.front();
}

// The library would see only the lower half of a larger number.
int root_of(std::int64_t root, int size) {
  if (root < 0 || root >= size)
    refuse_call("the root is ", root, ", but the ranks are 0 to ", size - 1);
  return static_cast<int>(root);
}

Tensors flatten(const Backend::TensorLists& lists) {
  Tensors all;
  for (const Tensors& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

// Step i of a coalesced call reads input i, and writes output i.
Tensors apart_from_earlier(at::TensorList outputs, const Tensors& inputs) {
  Tensors apart;
  for (const at::Tensor& input : inputs)
    apart.push_back(apart_from(outputs.slice(0, apart.size()), input).front());
  return apart;
}

// A share for each rank, and this rank's own tensor, which may be the same memory as its share.
template <class All>
struct ShareBuffers {
  All all;
  Buffer own;
};

constexpr Access opposite(Access access) {
  return access == Access::read ? Access::write : Access::read;
}

ShareBuffers<std::vector<Buffer>> share(CallContext& call, const Backend& backend,
                                        const Tensors& all, const at::Tensor& own,
                                        Access own_access) {
  require_length(all, backend.getSize(), "tensors in its list, one for each rank");
  std::vector<Buffer> shares = call.operands.take(all, opposite(own_access));
  const void* place = shares[backend.getRank()].data();
  const Buffer buffer = call.operands.take_apart_from(shares, place, own, own_access);
  return {std::move(shares), buffer};
}

ShareBuffers<Buffer> share(CallContext& call, const Backend& backend, const at::Tensor& all,
                           const at::Tensor& own, Access own_access) {
  const Buffer whole = call.operands.take(all, opposite(own_access));
  const void* place = static_cast<const std::byte*>(whole.data()) +
                      all.nbytes() / backend.getSize() * backend.getRank();
  return {whole, call.operands.take_apart_from({&whole, 1}, place, own, own_access)};
}

// `rows` counts along dimension 0, and is empty for equal shares.
Shares cut_by_rows(const Buffer& whole, const at::Tensor& tensor, std::vector<std::int64_t> rows,
                   int ranks) {
  if (tensor.dim() == 0) refuse_call("a tensor without dimensions cannot be split");
  const std::int64_t total = tensor.size(0);
  if (rows.empty() && total % ranks != 0)
    refuse_call("a tensor has ", total, " rows, which ", ranks, " ranks cannot share equally");
  if (rows.empty()) rows.assign(ranks, total / ranks);
  require_length(rows, ranks, "split sizes, one for each rank");
  if (std::ranges::any_of(rows, [total](std::int64_t each) { return each < 0 || each > total; }) ||
      std::reduce(rows.begin(), rows.end()) != total) {
    refuse_call("the split sizes ", at::IntArrayRef(rows), " do not fit a tensor of ", total,
                " rows");
  }
  for (std::int64_t& each : rows) each *= total == 0 ? 0 : whole.count() / total;
  return {whole, rows};
}

std::uint64_t tag_of(int tag) {
  return static_cast<std::uint32_t>(tag);
}

}  // namespace

Backend::WorkPointer Backend::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  const auto start = [&](CallContext& call) {
    const int root = root_of(options.rootRank, size_);
    if (options.rootTensor < 0 || options.rootTensor >= std::ssize(tensors))
      refuse_call("the root tensor is ", options.rootTensor, " in a list of ", tensors.size());
    std::vector<Buffer> replicas;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      replicas.push_back(
          call.operands.take(tensors[(options.rootTensor + i) % tensors.size()],
                             i == 0 && rank_ == root ? Access::read : Access::write));
    }
    call.add(replicas.size() == 1 ? call.calls.broadcast(replicas.front(), root, call.options)
                                  : call.calls.broadcast_replicas(replicas, root, call.options));
  };
  return runner_->run({OpType::BROADCAST, "gloo_rocm:broadcast"}, tensors, tensors, options, start);
}

Backend::WorkPointer Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  if (!tensors.empty() && tensors.front().is_sparse()) return allreduce_sparse(tensors, options);
  return runner_->run(
      {OpType::ALLREDUCE, kAllReduce}, tensors, tensors, options, [&](CallContext& call) {
        const Reduction op = reduction_of(options.reduceOp, tensors);
        call.work.note_operator(op);
        const std::vector<Buffer> replicas = call.operands.take(tensors, Access::update);
        call.add(replicas.size() == 1 ? call.calls.allreduce(replicas.front(), op, call.options)
                                      : call.calls.allreduce_replicas(replicas, op, call.options));
      });
}

Backend::WorkPointer Backend::allreduce_coalesced(Tensors& tensors,
                                                  const c10d::AllreduceCoalescedOptions& options) {
  const auto start = [&](CallContext& call) {
    const Reduction op = reduction_of(options.reduceOp, tensors);
    call.add(
        call.calls.allreduce_fused(call.operands.take(tensors, Access::update), op, call.options));
  };
  return runner_->run({OpType::ALLREDUCE_COALESCED, kAllReduce}, tensors, tensors, options, start);
}

Backend::WorkPointer Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  const auto start = [&](CallContext& call) {
    const int root = root_of(options.rootRank, size_);
    const Reduction op = reduction_of(options.reduceOp, tensors);
    call.work.note_operator(op);
    const Buffer data =
        call.operands.take(only(tensors), rank_ == root ? Access::update : Access::read);
    call.add(call.calls.reduce(data, root, op, call.options));
  };
  return runner_->run({OpType::REDUCE, "gloo_rocm:reduce"}, tensors, tensors, options, start);
}

Backend::WorkPointer Backend::allgather(TensorLists& outputs, Tensors& inputs,
                                        const c10d::AllgatherOptions& options) {
  const auto start = [&](CallContext& call) {
    require_length(outputs, 1, "list of outputs");
    const auto [all, own] = share(call, *this, outputs.front(), only(inputs), Access::read);
    call.add(call.calls.allgatherv(own, all, call.options));
  };
  return runner_->run({OpType::ALLGATHER, kAllGather}, inputs, flatten(outputs), options, start);
}

Backend::WorkPointer Backend::allgather_coalesced(TensorLists& outputs, Tensors& inputs,
                                                  const c10d::AllgatherOptions& options) {
  const auto start = [&](CallContext& call) {
    for (const Tensors& list : outputs)
      require_length(list, inputs.size(), "outputs for each rank, one for each input");
    const Tensors apart = apart_from(inputs.size() > 1 ? flatten(outputs) : Tensors(), inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Tensors column;
      for (const Tensors& list : outputs) column.push_back(list[i]);
      const auto [all, own] = share(call, *this, column, apart[i], Access::read);
      call.add(call.calls.allgatherv(own, all, call.options));
    }
  };
  return runner_->run({OpType::ALLGATHER_COALESCED, kAllGather}, inputs, flatten(outputs), options,
                      start);
}

Backend::WorkPointer Backend::_allgather_base(at::Tensor& output, at::Tensor& input,
                                              const c10d::AllgatherOptions& options) {
  Tensors outputs{output};
  Tensors inputs{input};
  return allgather_into_tensor_coalesced(outputs, inputs, options);
}

Backend::WorkPointer Backend::allgather_into_tensor_coalesced(
    Tensors& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) {
  const auto start = [&](CallContext& call) {
    require_length(outputs, inputs.size(), "outputs, one for each input");
    const Tensors apart = apart_from_earlier(outputs, inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto [all, own] = share(call, *this, outputs[i], apart[i], Access::read);
      call.add(call.calls.allgather(own, all, call.options));
    }
  };
  return runner_->run({OpType::_ALLGATHER_BASE, kAllGather}, inputs, outputs, options, start);
}

Backend::WorkPointer Backend::gather(TensorLists& outputs, Tensors& inputs,
                                     const c10d::GatherOptions& options) {
  const Tensors list = rank_ == options.rootRank ? flatten(outputs) : Tensors();
  return runner_->run({OpType::GATHER, kGather}, inputs, list, options, [&](CallContext& call) {
    const int root = root_of(options.rootRank, size_);
    const auto [all, own] = rank_ == root ? share(call, *this, list, only(inputs), Access::read)
                                          : ShareBuffers<std::vector<Buffer>>{
                                                {}, call.operands.take(only(inputs), Access::read)};
    call.add(call.calls.gatherv(own, all, root, call.options));
  });
}

Backend::WorkPointer Backend::gather_into_tensor(at::Tensor& output, at::Tensor& input,
                                                 const c10d::GatherOptions& options) {
  const Tensors outputs = rank_ == options.rootRank ? Tensors{output} : Tensors();
  return runner_->run({OpType::GATHER, kGather}, {input}, outputs, options, [&](CallContext& call) {
    const int root = root_of(options.rootRank, size_);
    const auto [all, own] = rank_ == root
                                ? share(call, *this, output, input, Access::read)
                                : ShareBuffers<Buffer>{{}, call.operands.take(input, Access::read)};
    call.add(call.calls.gather(own, all, root, call.options));
  });
}

Backend::WorkPointer Backend::scatter(Tensors& outputs, TensorLists& inputs,
                                      const c10d::ScatterOptions& options) {
  const Tensors list = flatten(inputs);
  const auto start = [&](CallContext& call) {
    const int root = root_of(options.rootRank, size_);
    const auto [all, own] = rank_ == root
                                ? share(call, *this, list, only(outputs), Access::write)
                                : ShareBuffers<std::vector<Buffer>>{
                                      {}, call.operands.take(only(outputs), Access::write)};
    call.add(call.calls.scatterv(all, own, root, call.options));
  };
  return runner_->run({OpType::SCATTER, "gloo_rocm:scatter"}, list, outputs, options, start);
}

Backend::WorkPointer Backend::reduce_scatter(Tensors& outputs, TensorLists& inputs,
                                             const c10d::ReduceScatterOptions& options) {
  const auto start = [&](CallContext& call) {
    require_length(inputs, outputs.size(), "lists of inputs, one for each output");
    const Reduction op = reduction_of(options.reduceOp, outputs);
    TensorLists apart;
    for (const Tensors& list : inputs)
      apart.push_back(apart_from(at::TensorList(outputs).slice(0, apart.size()), list));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto [all, own] = share(call, *this, apart[i], outputs[i], Access::write);
      call.add(call.calls.reduce_scatterv(all, own, op, call.options));
    }
  };
  return runner_->run({OpType::REDUCE_SCATTER, kReduceScatter}, flatten(inputs), outputs, options,
                      start);
}

Backend::WorkPointer Backend::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                                   const c10d::ReduceScatterOptions& options) {
  Tensors outputs{output};
  Tensors inputs{input};
  return reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

Backend::WorkPointer Backend::reduce_scatter_tensor_coalesced(
    Tensors& outputs, Tensors& inputs, const c10d::ReduceScatterOptions& options) {
  const auto start = [&](CallContext& call) {
    require_length(inputs, outputs.size(), "inputs, one for each output");
    const Reduction op = reduction_of(options.reduceOp, outputs);
    const Tensors apart = apart_from_earlier(outputs, inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto [all, own] = share(call, *this, apart[i], outputs[i], Access::write);
      call.add(call.calls.reduce_scatter(all, own, op, call.options));
    }
  };
  return runner_->run({OpType::_REDUCE_SCATTER_BASE, kReduceScatter}, inputs, outputs, options,
                      start);
}

Backend::WorkPointer Backend::alltoall(Tensors& outputs, Tensors& inputs,
                                       const c10d::AllToAllOptions& options) {
  return runner_->run(
      {OpType::ALLTOALL, kAllToAll}, inputs, outputs, options, [&](CallContext& call) {
        const std::vector<Buffer> from = call.operands.take(inputs, Access::read);
        std::vector<Buffer> to;
        for (const at::Tensor& output : outputs)
          to.push_back(call.operands.take_apart_from(from, nullptr, output, Access::write));
        call.add(call.calls.all_to_allv(from, to, call.options));
      });
}

Backend::WorkPointer Backend::alltoall_base(at::Tensor& output, at::Tensor& input,
                                            std::vector<std::int64_t>& output_rows,
                                            std::vector<std::int64_t>& input_rows,
                                            const c10d::AllToAllOptions& options) {
  const auto start = [&](CallContext& call) {
    const Buffer from = call.operands.take(input, Access::read);
    const Buffer to = call.operands.take_apart_from({&from, 1}, nullptr, output, Access::write);
    call.add(call.calls.all_to_allv(cut_by_rows(from, input, input_rows, size_),
                                    cut_by_rows(to, output, output_rows, size_), call.options));
  };
  return runner_->run({OpType::ALLTOALL_BASE, kAllToAll}, {input}, {output}, options, start);
}

// After a barrier, the results of all earlier collectives are complete.
Backend::WorkPointer Backend::barrier(const c10d::BarrierOptions& options) {
  return runner_->run({OpType::BARRIER, "gloo_rocm:barrier"}, {}, {}, options,
                      [&](CallContext& call) {
                        call.work.follow(runner_->unordered_collectives(call.work.tag()));
                        call.add(call.calls.barrier(call.options));
                      });
}

Backend::WorkPointer Backend::send(Tensors& tensors, int peer, int tag) {
  return runner_->run({OpType::SEND, "gloo_rocm:send"}, tensors, tensors, {},
                      [&](CallContext& call) {
                        const Buffer data = call.operands.take(only(tensors), Access::read);
                        call.add(call.calls.send(data, peer, tag_of(tag), call.options));
                      });
}

Backend::WorkPointer Backend::recv(Tensors& tensors, int peer, int tag) {
  const OpKind kind = peer == kAnyRank ? OpKind{OpType::RECVANYSOURCE, "gloo_rocm:recvAnySource"}
                                       : OpKind{OpType::RECV, "gloo_rocm:recv"};
  return runner_->run(kind, tensors, tensors, {}, [&](CallContext& call) {
    const Buffer data = call.operands.take(only(tensors), Access::write);
    call.add(call.calls.recv(data, peer, tag_of(tag), call.options));
  });
}

Backend::WorkPointer Backend::recvAnysource(Tensors& tensors, int tag) {
  return recv(tensors, kAnyRank, tag);
}

}  // namespace gloo_rocm::pytorch
