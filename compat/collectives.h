// Gloo's collectives as calls on a communicator.
#pragma once

#include <cstdint>
#include <string>

#include "gloo/compat/request.h"
#include "gloo_rocm/communicator.h"

namespace gloo::compat {

/// Calls with one key match in the order of their coming.
using Key = std::int64_t;

inline Key key_of(const Request& request) {
  return Key{request.tag} << 16 | Key{request.is_tag_a_slot} << 8 |
         static_cast<Key>(request.collective);
}

/// "allreduce with tag 7".
std::string describe(const Request& request);

/// Throws EnforceNotMet for what this rank can tell by itself to be wrong.
void check(const Request& request, int rank, int size);

/// Runs a request that has been checked. Unless it is an allreduce, all ranks have entered it.
void perform(gloo_rocm::Communicator& ranks, const Request& request);

}  // namespace gloo::compat
