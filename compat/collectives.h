// Gloo's collectives as calls on a communicator.
#pragma once

#include <cstdint>
#include <string>

#include "gloo/compat/request.h"
#include "gloo_rocm/communicator.h"

namespace gloo::compat {

/// Calls with the same key are matched across ranks in the order in which they were started.
using Key = std::int64_t;

inline Key key_of(const Request& request) {
  return Key{request.tag} << 16 | Key{request.is_tag_a_slot} << 8 |
         static_cast<Key>(request.collective);
}

/// "allreduce with tag 7".
std::string describe(const Request& request);

/// Throws EnforceNotMet for what this rank can tell by itself to be wrong.
void check(const Request& request, int rank, int size);

/// Runs a request that has been checked. All ranks must be known to have entered the request,
/// unless it is an allreduce.
void perform(gloo_rocm::Communicator& comm, const Request& request);

// The parts of perform() that reduce, in reductions.cc.
void run_allreduce(gloo_rocm::Communicator& comm, const Request& request,
                   const gloo_rocm::CallOptions& options);
void run_reduce(gloo_rocm::Communicator& comm, const Request& request,
                const gloo_rocm::CallOptions& options);
void run_reduce_scatter(gloo_rocm::Communicator& comm, const Request& request,
                        const gloo_rocm::CallOptions& options);

}  // namespace gloo::compat
