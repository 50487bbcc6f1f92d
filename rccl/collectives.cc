// The functions for collectives, messages and operators.

#include <algorithm>
#include <atomic>
#include <span>
#include <utility>

#include "rccl/coll_config.h"
#include "rccl/gpu.h"
#include "rccl/group.h"

namespace gloo_rocm::rccl {
namespace {

using Kind = Call::Kind;

// The arguments that not every function has.
struct Arguments {
  const void* input = nullptr;
  void* output = nullptr;
  std::size_t count = 0;
  ncclRedOp_t op = ncclSum;
  int peer = 0;
  const CollConfig* config = nullptr;
};

Reduction reduction_of(Rank& rank, ncclRedOp_t op) {
  switch (op) {
    case ncclSum: return ReduceOp::sum;
    case ncclProd: return ReduceOp::product;
    case ncclMax: return ReduceOp::max;
    case ncclMin: return ReduceOp::min;
    case ncclAvg: return Reduction::wrapping_average();
    default: break;
  }
  if (const auto make = rank.operators.find(static_cast<std::uintptr_t>(op))) return (*make)();
  throw InvalidArgument(concat(static_cast<int>(op), " is no operator of this communicator"));
}

// With this limit, no count or offset of a call overflows.
std::size_t checked_count(std::size_t count) {
  if (count > std::size_t{1} << 48)
    throw InvalidArgument(concat("the count ", count, " is beyond the limit of 2^48 elements"));
  return count;
}

void take_buffers(Call& call, DataType type, const Arguments& given) {
  const Communicator& comm = call.rank.comm();
  const int size = comm.size();
  if (given.peer < 0 || given.peer >= size) {
    throw InvalidArgument(concat(call.is_message() ? "the peer is " : "the root is ", given.peer,
                                 ", but the ranks are 0 to ", size - 1));
  }
  const int at_root = comm.rank() == given.peer ? 1 : 0;
  const auto [input_shares, output_shares] = [&]() -> std::pair<int, int> {
    switch (call.kind) {
      case Kind::reduce: return {1, at_root};
      case Kind::broadcast: return {at_root, 1};
      case Kind::allgather: return {1, size};
      case Kind::reduce_scatter: return {size, 1};
      case Kind::gather: return {1, at_root * size};
      case Kind::scatter: return {at_root * size, 1};
      case Kind::all_to_all: return {size, size};
      case Kind::send: return {1, 0};
      case Kind::recv: return {0, 1};
      default: return {1, 1};
    }
  }();
  const std::size_t count = checked_count(given.count);
  call.peer = given.peer;
  if (input_shares > 0) call.input = {given.input, count * input_shares, type};
  if (output_shares > 0) call.output = {given.output, count * output_shares, type};
}

// Returns the first share that is not empty, which shows the kind of memory.
template <class Void>
BasicBuffer<Void> take_shares(std::vector<BasicBuffer<Void>>& shares, int size, Void* buffer,
                              const std::size_t* counts, const std::size_t* offsets,
                              DataType type) {
  if (counts == nullptr || offsets == nullptr)
    throw InvalidArgument("an array of counts or displacements is null");
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
  for (int rank = 0; rank < size; ++rank) {
    const bool is_absent = buffer == nullptr || counts[rank] == 0;
    const std::size_t start = is_absent ? 0 : checked_count(offsets[rank]) * size_of(type);
    shares.emplace_back(static_cast<Byte*>(buffer) + start, checked_count(counts[rank]), type);
  }
  return *std::ranges::max_element(shares, {}, [](const auto& share) { return share.count() > 0; });
}

// `describe` gives the call its buffers.
template <class Describe>
ncclResult_t submit_call(const char* function, Kind kind, ncclComm_t comm, void* stream,
                         Describe describe) {
  return guard_submission(function, [&] {
    Call call{kind, Rank::Use(rank_of(comm)), stream};
    try {
      describe(call);
      call.find_memory();
    } catch (const std::exception&) {
      call.skip();
      throw;
    }
    submit(std::move(call));
  });
}

ncclResult_t submit_call(const char* function, Kind kind, ncclDataType_t datatype, ncclComm_t comm,
                         void* stream, const Arguments& given) {
  return submit_call(function, kind, comm, stream, [&](Call& call) {
    if (given.config != nullptr) given.config->check();
    if (given.op != ncclSum) call.op = reduction_of(*call.rank.get(), given.op);
    const DataType type = call.rank->type_of(datatype);
    if (call.op.type().value_or(type) != type) {
      throw InvalidArgument(concat("the operator has been made for ", to_string(*call.op.type()),
                                   ", not for ", to_string(type)));
    }
    take_buffers(call, type, given);
  });
}

// A factor "on the device" of a program that has only host memory is read at each call.
std::function<Reduction()> make_operator(const ConstBuffer& factor,
                                         ncclScalarResidence_t residence) {
  const bool is_read_later = residence == ncclScalarDevice;
  if (!is_read_later && residence != ncclScalarHostImmediate)
    throw InvalidArgument(concat(static_cast<int>(residence), " is not an ncclScalarResidence_t"));
  if (!is_read_later) return [sum = Reduction::premultiplied_sum(factor)] { return sum; };
  return [placed = is_on_device(factor.data()) ? factor.on_device() : factor] {
    return Reduction::premultiplied_sum(placed);
  };
}

}  // namespace
}  // namespace gloo_rocm::rccl

using namespace gloo_rocm;        // NOLINT(google-build-using-namespace)
using namespace gloo_rocm::rccl;  // NOLINT(google-build-using-namespace)

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  static std::atomic<std::uint64_t> made = 0;
  return guard(__func__, [&] {
    ncclRedOp_t& result = required(op, "op");
    if (scalar == nullptr) throw InvalidArgument("the scalar is null");
    const std::shared_ptr<Rank> rank = rank_of(comm);
    const std::uint64_t number = made++ % (ncclMaxRedOp - ncclNumOps) + ncclNumOps;
    rank->operators.add(number, make_operator({scalar, 1, rank->type_of(datatype)}, residence));
    result = static_cast<ncclRedOp_t>(number);
  });
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return guard(__func__, [&] {
    if (rank_of(comm)->operators.remove(static_cast<std::uintptr_t>(op))) return;
    throw InvalidArgument(
        concat(static_cast<int>(op), " is no operator that was created for this communicator"));
  });
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           gloo_rocm_stream_t stream) {
  return submit_call(__func__, Kind::allreduce, datatype, comm, stream,
                     {sendbuff, recvbuff, count, op});
}

ncclResult_t ncclReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, gloo_rocm_stream_t stream) {
  return submit_call(__func__, Kind::reduce, datatype, comm, stream,
                     {sendbuff, recvbuff, count, op, root});
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           gloo_rocm_stream_t stream) {
  return submit_call(__func__, Kind::broadcast, datatype, comm, stream,
                     {sendbuff, recvbuff, count, ncclSum, root});
}

ncclResult_t ncclBcast(void* buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       gloo_rocm_stream_t stream) {
  return submit_call(__func__, Kind::broadcast, datatype, comm, stream,
                     {buff, buff, count, ncclSum, root});
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, gloo_rocm_stream_t stream) {
  return submit_call(__func__, Kind::allgather, datatype, comm, stream,
                     {sendbuff, recvbuff, sendcount});
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               gloo_rocm_stream_t stream) {
  return submit_call(__func__, Kind::reduce_scatter, datatype, comm, stream,
                     {sendbuff, recvbuff, recvcount, op});
}

ncclResult_t ncclGather(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        int root, ncclComm_t comm, gloo_rocm_stream_t stream) {
  return submit_call(__func__, Kind::gather, datatype, comm, stream,
                     {sendbuff, recvbuff, count, ncclSum, root});
}

ncclResult_t ncclScatter(const void* sendbuff, void* recvbuff, size_t count,
                         ncclDataType_t datatype, int root, ncclComm_t comm,
                         gloo_rocm_stream_t stream) {
  return submit_call(__func__, Kind::scatter, datatype, comm, stream,
                     {sendbuff, recvbuff, count, ncclSum, root});
}

ncclResult_t ncclAlltoAll(const void* sendbuff, void* recvbuff, size_t count,
                          ncclDataType_t datatype, ncclComm_t comm, gloo_rocm_stream_t stream) {
  return submit_call(__func__, Kind::all_to_all, datatype, comm, stream,
                     {sendbuff, recvbuff, count});
}

ncclResult_t ncclAlltoAllv(const void* sendbuff, const size_t sendcounts[], const size_t sdispls[],
                           void* recvbuff, const size_t recvcounts[], const size_t rdispls[],
                           ncclDataType_t datatype, ncclComm_t comm, gloo_rocm_stream_t stream) {
  return submit_call(__func__, Kind::all_to_allv, comm, stream, [&](Call& call) {
    const DataType type = call.rank->type_of(datatype);
    const int size = call.rank.comm().size();
    call.input = take_shares(call.inputs, size, sendbuff, sendcounts, sdispls, type);
    call.output = take_shares(call.outputs, size, recvbuff, recvcounts, rdispls, type);
  });
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, gloo_rocm_stream_t stream) {
  return submit_call(__func__, Kind::send, datatype, comm, stream,
                     {.input = sendbuff, .count = count, .peer = peer});
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, gloo_rocm_stream_t stream) {
  return submit_call(__func__, Kind::recv, datatype, comm, stream,
                     {.output = recvbuff, .count = count, .peer = peer});
}

// RCCL's earlier spellings.
[[gnu::alias("ncclAlltoAll")]] decltype(ncclAlltoAll) ncclAllToAll;
[[gnu::alias("ncclAlltoAllv")]] decltype(ncclAlltoAllv) ncclAllToAllv;

// The forms of later releases, which rccl.h does not declare.
#pragma GCC visibility push(default)
extern "C" {

ncclResult_t ncclAllReduceConfig(const void* sendbuff, void* recvbuff, size_t count,
                                 ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                 void* stream, const CollConfig* config) {
  return submit_call(__func__, Kind::allreduce, datatype, comm, stream,
                     {sendbuff, recvbuff, count, op, 0, config});
}

ncclResult_t ncclReduceConfig(const void* sendbuff, void* recvbuff, size_t count,
                              ncclDataType_t datatype, ncclRedOp_t op, int root, ncclComm_t comm,
                              void* stream, const CollConfig* config) {
  return submit_call(__func__, Kind::reduce, datatype, comm, stream,
                     {sendbuff, recvbuff, count, op, root, config});
}

ncclResult_t ncclBroadcastConfig(const void* sendbuff, void* recvbuff, size_t count,
                                 ncclDataType_t datatype, int root, ncclComm_t comm, void* stream,
                                 const CollConfig* config) {
  return submit_call(__func__, Kind::broadcast, datatype, comm, stream,
                     {sendbuff, recvbuff, count, ncclSum, root, config});
}

ncclResult_t ncclAllGatherConfig(const void* sendbuff, void* recvbuff, size_t sendcount,
                                 ncclDataType_t datatype, ncclComm_t comm, void* stream,
                                 const CollConfig* config) {
  return submit_call(__func__, Kind::allgather, datatype, comm, stream,
                     {sendbuff, recvbuff, sendcount, ncclSum, 0, config});
}

ncclResult_t ncclReduceScatterConfig(const void* sendbuff, void* recvbuff, size_t recvcount,
                                     ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                     void* stream, const CollConfig* config) {
  return submit_call(__func__, Kind::reduce_scatter, datatype, comm, stream,
                     {sendbuff, recvbuff, recvcount, op, 0, config});
}

ncclResult_t ncclGatherConfig(const void* sendbuff, void* recvbuff, size_t count,
                              ncclDataType_t datatype, int root, ncclComm_t comm, void* stream,
                              const CollConfig* config) {
  return submit_call(__func__, Kind::gather, datatype, comm, stream,
                     {sendbuff, recvbuff, count, ncclSum, root, config});
}

ncclResult_t ncclScatterConfig(const void* sendbuff, void* recvbuff, size_t count,
                               ncclDataType_t datatype, int root, ncclComm_t comm, void* stream,
                               const CollConfig* config) {
  return submit_call(__func__, Kind::scatter, datatype, comm, stream,
                     {sendbuff, recvbuff, count, ncclSum, root, config});
}

ncclResult_t ncclAlltoAllConfig(const void* sendbuff, void* recvbuff, size_t count,
                                ncclDataType_t datatype, ncclComm_t comm, void* stream,
                                const CollConfig* config) {
  return submit_call(__func__, Kind::all_to_all, datatype, comm, stream,
                     {sendbuff, recvbuff, count, ncclSum, 0, config});
}

}  // extern "C"
#pragma GCC visibility pop
