// Gloo's collectives as calls on a communicator.
#pragma once

#include <string>

#include "gloo/compat/request.h"
#include "gloo_rocm/communicator.h"

namespace gloo::compat {

/// "allreduce with tag 7".
std::string describe(const Request& request);

/// Throws EnforceNotMet for what this rank can tell by itself to be wrong.
void check(const Request& request, int rank, int size);

/// Runs a request that has been checked, and that all ranks have entered.
void perform(gloo_rocm::Communicator& ranks, const Request& request);

}  // namespace gloo::compat
