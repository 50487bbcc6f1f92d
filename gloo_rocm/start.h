// Takes a rank from its settings to a job whose ranks all know each other.
#pragma once

#include <memory>
#include <variant>

#include "gloo_rocm/group/job.h"
#include "gloo_rocm/store.h"

namespace gloo_rocm {

/// The caller's own way for the ranks to meet, or nothing for the store that the options name.
using OwnRendezvous = std::variant<std::monostate, Store*, UniqueIdBroadcast*>;

/// Returns once all ranks have joined. Throws only the public errors.
std::shared_ptr<Job> start_job(const Options& options, OwnRendezvous own);

}  // namespace gloo_rocm
