#include "compat/collectives.h"

#include <cstdint>

#include "compat/memory.h"
#include "gloo/compat/deadline.h"

namespace gloo::compat {
namespace {

// This rank's input to a gathering call, whose place in the output is at `offset`. Gloo copies the
// input there first, so the two may overlap in any way.
gloo_rocm::Buffer gathered(const Request& request, std::size_t offset, std::size_t bytes) {
  const Memory& output = request.outputs[0];
  if (request.inputs.size() == 1) {
    const auto input = reinterpret_cast<std::uintptr_t>(request.inputs[0].data);
    const auto all = reinterpret_cast<std::uintptr_t>(output.data);
    if (input + bytes <= all || all + output.bytes <= input)
      return view(request, request.inputs[0]);
  }
  std::byte* next = start_of(output) + offset;
  for (const Memory& input : request.inputs) {
    copy_bytes(next, input.data, input.bytes);
    next += input.bytes;
  }
  return {start_of(output) + offset, bytes};
}

gloo_rocm::Buffer gathered_evenly(const gloo_rocm::Communicator& comm, const Request& request) {
  const std::size_t bytes = request.outputs[0].bytes / comm.size();
  return gathered(request, bytes * comm.rank(), bytes);
}

gloo_rocm::Buffer gathered_unevenly(const gloo_rocm::Communicator& comm, const Request& request) {
  const std::vector<std::size_t>& shares = request.output_shares;
  return gathered(request, offset_of(shares, comm.rank()), shares[comm.rank()]);
}

void run_gatherv(gloo_rocm::Communicator& comm, const Request& request,
                 const gloo_rocm::CallOptions& options) {
  const std::vector<std::size_t>& shares = request.output_shares;
  if (comm.rank() == request.root) {
    return comm.gatherv(gathered_unevenly(comm, request), cut(request.outputs[0].data, shares),
                        request.root, options);
  }
  const Memory& input = request.inputs[0];
  comm.gatherv({start_of(input), shares.empty() ? input.bytes : shares[comm.rank()]}, {},
               request.root, options);
}

void run_broadcast(gloo_rocm::Communicator& comm, const Request& request,
                   const gloo_rocm::CallOptions& options) {
  if (request.is_on_device)
    return comm.broadcast_replicas(views(request, request.outputs), request.root, options);
  const Memory& output = request.outputs[0];
  const Memory& source = request.inputs.empty() ? output : request.inputs[0];
  // The root sends from its input, so that the others need not wait for its own copy.
  comm.broadcast(view(request, source), request.root, options);
  copy_bytes(output.data, source.data, output.bytes);
  spread(request, output.bytes);
}

// The root's output may be any of its inputs, so it takes its own share last.
void run_scatter(gloo_rocm::Communicator& comm, const Request& request,
                 const gloo_rocm::CallOptions& options) {
  const Memory& output = request.outputs[0];
  if (comm.rank() != request.root)
    return comm.scatterv({}, view(request, output), request.root, options);
  std::vector<gloo_rocm::Buffer> shares = views(request, request.inputs);
  shares[request.root] = {};
  comm.scatterv(shares, {}, request.root, options);
  copy_bytes(output.data, request.inputs[request.root].data, output.bytes);
}

}  // namespace

void perform(gloo_rocm::Communicator& comm, const Request& request) {
  const gloo_rocm::CallOptions options{.timeout = unlimited_if_zero(request.timeout),
                                       .tag = tag_of(request)};
  const auto input = [&request] { return view(request, request.inputs[0]); };
  const auto output = [&request] { return view(request, request.outputs[0]); };
  const auto shares = [&request] { return cut(request.outputs[0].data, request.output_shares); };
  switch (request.collective) {
    case Collective::allgather:
      return comm.allgather(gathered_evenly(comm, request), output(), options);
    case Collective::allgatherv:
      return comm.allgatherv(gathered_unevenly(comm, request), shares(), options);
    case Collective::allreduce: return run_allreduce(comm, request, options);
    case Collective::alltoall: return comm.all_to_all(input(), output(), options);
    case Collective::alltoallv:
      return comm.all_to_allv(cut(request.inputs[0].data, request.input_shares), shares(), options);
    case Collective::barrier: return comm.barrier(options);
    case Collective::broadcast: return run_broadcast(comm, request, options);
    case Collective::gather:
      if (comm.rank() != request.root) return comm.gather(input(), {}, request.root, options);
      return comm.gather(gathered_evenly(comm, request), output(), request.root, options);
    case Collective::gatherv: return run_gatherv(comm, request, options);
    case Collective::reduce: return run_reduce(comm, request, options);
    case Collective::reduce_scatter: return run_reduce_scatter(comm, request, options);
    case Collective::scatter: return run_scatter(comm, request, options);
  }
}

}  // namespace gloo::compat
