// Each of PyTorch's dense calls in terms of the library's calls.
//
// Forms that take a list always use the library's uneven calls: a rank cannot know whether the
// others' tensors are all of one size too.

#include <ATen/ops/empty.h>

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "python/backend/backend.h"
#include "python/backend/errors.h"
#include "python/backend/streams.h"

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

// Tied weights put one tensor in a list twice. A copy then takes part in place of the repeat.
Tensors without_repeats(Tensors tensors) {
  std::unordered_set<const c10::TensorImpl*> seen;
  for (at::Tensor& tensor : tensors) {
    if (!seen.insert(tensor.unsafeGetTensorImpl()).second) tensor = tensor.detach().clone();
  }
  return tensors;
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

ShareBuffers<std::vector<Buffer>> share(Operands& operands, const Backend& backend,
                                        const Tensors& all, const at::Tensor& own,
                                        Access own_access) {
  require_length(all, backend.getSize(), "tensors in its list, one for each rank");
  std::vector<Buffer> shares = operands.take(all, opposite(own_access));
  const void* place = shares[backend.getRank()].data();
  const Buffer buffer = operands.take_apart_from(shares, place, own, own_access);
  return {std::move(shares), buffer};
}

ShareBuffers<Buffer> share(Operands& operands, const Backend& backend, const at::Tensor& all,
                           const at::Tensor& own, Access own_access) {
  const Buffer whole = operands.take(all, opposite(own_access));
  const void* place = static_cast<const std::byte*>(whole.data()) +
                      all.nbytes() / backend.getSize() * backend.getRank();
  return {whole, operands.take_apart_from({&whole, 1}, place, own, own_access)};
}

// With several inputs, every list of outputs gets all inputs of rank 0, then of rank 1, and so on.
template <class Context>
void gather_replicas(Context& call, const Backend& backend, const Backend::TensorLists& outputs,
                     const Tensors& inputs) {
  require_length(outputs, inputs.size(), "lists of outputs, one for each input");
  for (const Tensors& list : outputs)
    require_length(list, inputs.size() * backend.getSize(),
                   "outputs in each list, one for each input of each rank");
  const Tensors apart = apart_from(flatten(outputs), inputs);
  for (const Tensors& list : outputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Tensors column;
      for (std::size_t at = i; at < list.size(); at += inputs.size()) column.push_back(list[at]);
      const auto [all, own] = share(call.operands, backend, column, apart[i], Access::read);
      call.add(call.calls.allgatherv(own, all, call.options));
    }
  }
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

std::uint32_t tag_of(int tag) {
  return static_cast<std::uint32_t>(tag);
}

// The program asks a receive from any rank for its source, which only the host can answer.
CallMode message_mode(const Envelope& message) {
  CallMode mode;
  mode.message = message;
  mode.may_be_queued = message.peer != kAnyRank;
  return mode;
}

// Another rank's replicas may be on several GPUs, even if this rank's are not.
CallMode replica_mode(CallMode mode, const Tensors& replicas) {
  mode.may_be_queued = replicas.size() == 1;
  return mode;
}

}  // namespace

Backend::WorkPointer Backend::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  const auto start = [&](auto& call) {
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
  return runner()->enqueue_or_run({OpType::BROADCAST, "gloo_rocm:broadcast"}, tensors, tensors,
                                  replica_mode(options, tensors), start);
}

Backend::WorkPointer Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  if (!tensors.empty() && tensors.front().is_sparse()) return allreduce_sparse(tensors, options);
  return runner()->enqueue_or_run(
      {OpType::ALLREDUCE, kAllReduce}, tensors, tensors, replica_mode(options, tensors),
      [&](auto& call) {
        const Reduction op = reduction_of(options.reduceOp, tensors);
        call.note_operator(op);
        const std::vector<Buffer> replicas = call.operands.take(tensors, Access::update);
        call.add(replicas.size() == 1 ? call.calls.allreduce(replicas.front(), op, call.options)
                                      : call.calls.allreduce_replicas(replicas, op, call.options));
      });
}

Backend::WorkPointer Backend::allreduce_coalesced(Tensors& tensors,
                                                  const c10d::AllreduceCoalescedOptions& options) {
  const Tensors distinct = without_repeats(tensors);
  const auto start = [&](auto& call) {
    const Reduction op = reduction_of(options.reduceOp, distinct);
    call.add(
        call.calls.allreduce_fused(call.operands.take(distinct, Access::update), op, call.options));
  };
  return runner()->enqueue_or_run({OpType::ALLREDUCE_COALESCED, kAllReduce}, distinct, distinct,
                                  options, start);
}

Backend::WorkPointer Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  const auto start = [&](auto& call) {
    const int root = root_of(options.rootRank, size_);
    const Reduction op = reduction_of(options.reduceOp, tensors);
    call.note_operator(op);
    const Buffer data =
        call.operands.take(only(tensors), rank_ == root ? Access::update : Access::read);
    call.add(call.calls.reduce(data, root, op, call.options));
  };
  return runner()->enqueue_or_run({OpType::REDUCE, "gloo_rocm:reduce"}, tensors, tensors, options,
                                  start);
}

Backend::WorkPointer Backend::allgather(TensorLists& outputs, Tensors& inputs,
                                        const c10d::AllgatherOptions& options) {
  const auto start = [&](auto& call) {
    if (inputs.size() > 1) return gather_replicas(call, *this, outputs, inputs);
    require_length(outputs, 1, "list of outputs");
    const auto [all, own] =
        share(call.operands, *this, outputs.front(), only(inputs), Access::read);
    call.add(call.calls.allgatherv(own, all, call.options));
  };
  return runner()->enqueue_or_run({OpType::ALLGATHER, kAllGather}, inputs, flatten(outputs),
                                  replica_mode(options, inputs), start);
}

Backend::WorkPointer Backend::allgather_coalesced(TensorLists& outputs, Tensors& inputs,
                                                  const c10d::AllgatherOptions& options) {
  const auto start = [&](auto& call) {
    for (const Tensors& list : outputs)
      require_length(list, inputs.size(), "outputs for each rank, one for each input");
    const Tensors apart = apart_from(inputs.size() > 1 ? flatten(outputs) : Tensors(), inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Tensors column;
      for (const Tensors& list : outputs) column.push_back(list[i]);
      const auto [all, own] = share(call.operands, *this, column, apart[i], Access::read);
      call.add(call.calls.allgatherv(own, all, call.options));
    }
  };
  return runner()->enqueue_or_run({OpType::ALLGATHER_COALESCED, kAllGather}, inputs,
                                  flatten(outputs), options, start);
}

Backend::WorkPointer Backend::_allgather_base(at::Tensor& output, at::Tensor& input,
                                              const c10d::AllgatherOptions& options) {
  Tensors outputs{output};
  Tensors inputs{input};
  return allgather_into_tensor_coalesced(outputs, inputs, options);
}

Backend::WorkPointer Backend::allgather_into_tensor_coalesced(
    Tensors& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) {
  const auto start = [&](auto& call) {
    require_length(outputs, inputs.size(), "outputs, one for each input");
    const Tensors apart = apart_from_earlier(outputs, inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto [all, own] = share(call.operands, *this, outputs[i], apart[i], Access::read);
      call.add(call.calls.allgather(own, all, call.options));
    }
  };
  return runner()->enqueue_or_run({OpType::_ALLGATHER_BASE, kAllGather}, inputs, outputs, options,
                                  start);
}

Backend::WorkPointer Backend::gather(TensorLists& outputs, Tensors& inputs,
                                     const c10d::GatherOptions& options) {
  const Tensors list = rank_ == options.rootRank ? flatten(outputs) : Tensors();
  return runner()->enqueue_or_run(
      {OpType::GATHER, kGather}, inputs, list, options, [&](auto& call) {
        const int root = root_of(options.rootRank, size_);
        const auto [all, own] = rank_ == root
                                    ? share(call.operands, *this, list, only(inputs), Access::read)
                                    : ShareBuffers<std::vector<Buffer>>{
                                          {}, call.operands.take(only(inputs), Access::read)};
        call.add(call.calls.gatherv(own, all, root, call.options));
      });
}

Backend::WorkPointer Backend::gather_into_tensor(at::Tensor& output, at::Tensor& input,
                                                 const c10d::GatherOptions& options) {
  const Tensors outputs = rank_ == options.rootRank ? Tensors{output} : Tensors();
  return runner()->enqueue_or_run(
      {OpType::GATHER, kGather}, {input}, outputs, options, [&](auto& call) {
        const int root = root_of(options.rootRank, size_);
        const auto [all, own] =
            rank_ == root ? share(call.operands, *this, output, input, Access::read)
                          : ShareBuffers<Buffer>{{}, call.operands.take(input, Access::read)};
        call.add(call.calls.gather(own, all, root, call.options));
      });
}

Backend::WorkPointer Backend::scatter(Tensors& outputs, TensorLists& inputs,
                                      const c10d::ScatterOptions& options) {
  const Tensors list = flatten(inputs);
  const auto start = [&](auto& call) {
    const int root = root_of(options.rootRank, size_);
    const auto [all, own] = rank_ == root
                                ? share(call.operands, *this, list, only(outputs), Access::write)
                                : ShareBuffers<std::vector<Buffer>>{
                                      {}, call.operands.take(only(outputs), Access::write)};
    call.add(call.calls.scatterv(all, own, root, call.options));
  };
  return runner()->enqueue_or_run({OpType::SCATTER, "gloo_rocm:scatter"}, list, outputs, options,
                                  start);
}

Backend::WorkPointer Backend::reduce_scatter(Tensors& outputs, TensorLists& inputs,
                                             const c10d::ReduceScatterOptions& options) {
  const auto start = [&](auto& call) {
    require_length(inputs, outputs.size(), "lists of inputs, one for each output");
    const Reduction op = reduction_of(options.reduceOp, outputs);
    TensorLists apart;
    for (const Tensors& list : inputs)
      apart.push_back(apart_from(at::TensorList(outputs).slice(0, apart.size()), list));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto [all, own] = share(call.operands, *this, apart[i], outputs[i], Access::write);
      call.add(call.calls.reduce_scatterv(all, own, op, call.options));
    }
  };
  return runner()->enqueue_or_run({OpType::REDUCE_SCATTER, kReduceScatter}, flatten(inputs),
                                  outputs, options, start);
}

Backend::WorkPointer Backend::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                                   const c10d::ReduceScatterOptions& options) {
  Tensors outputs{output};
  Tensors inputs{input};
  return reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

Backend::WorkPointer Backend::reduce_scatter_tensor_coalesced(
    Tensors& outputs, Tensors& inputs, const c10d::ReduceScatterOptions& options) {
  const auto start = [&](auto& call) {
    require_length(inputs, outputs.size(), "inputs, one for each output");
    const Reduction op = reduction_of(options.reduceOp, outputs);
    const Tensors apart = apart_from_earlier(outputs, inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto [all, own] = share(call.operands, *this, apart[i], outputs[i], Access::write);
      call.add(call.calls.reduce_scatter(all, own, op, call.options));
    }
  };
  return runner()->enqueue_or_run({OpType::_REDUCE_SCATTER_BASE, kReduceScatter}, inputs, outputs,
                                  options, start);
}

Backend::WorkPointer Backend::alltoall(Tensors& outputs, Tensors& inputs,
                                       const c10d::AllToAllOptions& options) {
  return runner()->enqueue_or_run(
      {OpType::ALLTOALL, kAllToAll}, inputs, outputs, options, [&](auto& call) {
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
  const auto start = [&](auto& call) {
    const Buffer from = call.operands.take(input, Access::read);
    const Buffer to = call.operands.take_apart_from({&from, 1}, nullptr, output, Access::write);
    call.add(call.calls.all_to_allv(cut_by_rows(from, input, input_rows, size_),
                                    cut_by_rows(to, output, output_rows, size_), call.options));
  };
  return runner()->enqueue_or_run({OpType::ALLTOALL_BASE, kAllToAll}, {input}, {output}, options,
                                  start);
}

// After a barrier, the results of all earlier collectives are complete. In a group with queued
// calls, the work that was on this rank's current stream is complete too. Once a collective has
// been queued, which all ranks know alike, that holds for every rank's current stream.
Backend::WorkPointer Backend::barrier(const c10d::BarrierOptions& options) {
  const auto start = [&](CallContext& call) {
    call.work.follow(runner()->unordered_collectives(call.work.tag()));
    const std::optional<c10::Device> gpu = runner()->queues().gpu();
    if (!gpu || call.work.tag() != CallerTag::program)
      return call.add(call.calls.barrier(call.options));

    refuse_capture(*gpu, "a barrier");
    const std::shared_ptr<CallQueue> collectives = runner()->queues().queue_for(std::nullopt);
    const c10::Stream stream = current_stream(*gpu);
    if (!collectives->last()) {
      Completion::of(stream)->await();
      return call.add(call.calls.barrier(call.options));
    }
    if (const Completion::Pointer last = collectives->last_uncaptured()) last->block(stream);
    // The library's barrier has no stream, but a call on a device buffer waits for the buffer's.
    const at::Tensor byte = at::empty({1}, at::device(*gpu).dtype(at::kByte));
    call.add(call.calls.allreduce(call.operands.take(byte, Access::update), ReduceOp::max,
                                  call.options));
  };
  return runner()->run({OpType::BARRIER, "gloo_rocm:barrier"}, {}, {}, options, start);
}

Backend::WorkPointer Backend::send(Tensors& tensors, int peer, int tag) {
  const auto start = [&](auto& call) {
    const Buffer data = call.operands.take(only(tensors), Access::read);
    call.add(call.calls.send(data, peer, tag_of(tag), call.options));
  };
  return runner()->enqueue_or_run({OpType::SEND, "gloo_rocm:send"}, tensors, tensors,
                                  message_mode({false, peer, tag_of(tag)}), start);
}

Backend::WorkPointer Backend::recv(Tensors& tensors, int peer, int tag) {
  const OpKind kind = peer == kAnyRank ? OpKind{OpType::RECVANYSOURCE, "gloo_rocm:recvAnySource"}
                                       : OpKind{OpType::RECV, "gloo_rocm:recv"};
  const auto start = [&](auto& call) {
    // CUDA loads a kernel at its first launch, and waits for the whole GPU to do so. Copying into
    // a staging tensor loads the kernel that copies back before this receive can hold that up.
    // The copy also keeps the elements that a shorter message does not reach.
    const at::Tensor& tensor = only(tensors);
    const Buffer data =
        call.operands.take(tensor, tensor.is_cpu() && !is_gloo_ ? Access::write : Access::update);
    call.add(call.calls.recv(data, peer, tag_of(tag), call.options));
  };
  return runner()->enqueue_or_run(kind, tensors, tensors, message_mode({true, peer, tag_of(tag)}),
                                  start);
}

Backend::WorkPointer Backend::recvAnysource(Tensors& tensors, int tag) {
  return recv(tensors, kAnyRank, tag);
}

}  // namespace gloo_rocm::pytorch
