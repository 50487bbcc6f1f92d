// A workload as calls of gloo_rocm's public interface.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "benchmarks/workload/backend.h"
#include "benchmarks/workload/operands.h"
#include "benchmarks/workload/workload.h"
#include "gloo_rocm/communicator.h"

namespace gloo_rocm::bench {

/// Backend::prepare() for `comm`, which must outlive the result.
std::function<void()> prepare_calls(Communicator& comm, const Workload& work,
                                    std::span<const Operands> operands, Algorithm algorithm);

/// Backend::make_pairing() for `job`, which must outlive the result.
std::unique_ptr<Pairing> pair_by_splitting(Communicator& job, const Options& options);

}  // namespace gloo_rocm::bench
