// Gloo's collectives as calls on a communicator.
#pragma once

#include <cstdint>
#include <string>

#include "gloo/compat/request.h"
#include "gloo_rocm/communicator.h"

namespace gloo::compat {

/// Gloo matches calls by their kind and tag. The library's tag is 100 times Gloo's tag or slot,
/// plus a number for the kind. It is 0 only for an allreduce, which waits for all ranks by itself.
inline std::uint64_t tag_of(const Request& request) {
  const int kind =
      request.collective == Collective::allreduce ? 0 : static_cast<int>(request.collective) + 1;
  return std::uint64_t{request.tag} * 100 + (request.is_tag_a_slot ? 50 : 0) + kind;
}

/// "allreduce with tag 7".
std::string describe(const Request& request);

/// Throws EnforceNotMet for what this rank can tell by itself to be wrong.
void check(const Request& request, int rank, int size);

/// Runs a request that has been checked.
void perform(gloo_rocm::Communicator& comm, const Request& request);

// The parts of perform() that reduce, in reductions.cc.
void run_allreduce(gloo_rocm::Communicator& comm, const Request& request,
                   const gloo_rocm::CallOptions& options);
void run_reduce(gloo_rocm::Communicator& comm, const Request& request,
                const gloo_rocm::CallOptions& options);
void run_reduce_scatter(gloo_rocm::Communicator& comm, const Request& request,
                        const gloo_rocm::CallOptions& options);

}  // namespace gloo::compat
