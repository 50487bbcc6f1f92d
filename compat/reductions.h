// The collectives that reduce. Each takes a request that has been checked.
#pragma once

#include "gloo/compat/request.h"
#include "gloo_rocm/communicator.h"

namespace gloo::compat {

void run_allreduce(gloo_rocm::Communicator& ranks, const Request& request,
                   const gloo_rocm::CallOptions& options);
void run_reduce(gloo_rocm::Communicator& ranks, const Request& request,
                const gloo_rocm::CallOptions& options);
void run_reduce_scatter(gloo_rocm::Communicator& ranks, const Request& request,
                        const gloo_rocm::CallOptions& options);

}  // namespace gloo::compat
