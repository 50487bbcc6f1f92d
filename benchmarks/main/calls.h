// A workload as calls of gloo_rocm's public interface.
#pragma once

#include <functional>
#include <span>

#include "benchmarks/workload/operands.h"
#include "benchmarks/workload/workload.h"
#include "gloo_rocm/communicator.h"

namespace gloo_rocm::bench {

/// Backend::prepare() for `comm`, which must outlive the result.
std::function<void()> prepare_calls(Communicator& comm, const Workload& work,
                                    std::span<const Operands> operands, Algorithm algorithm);

}  // namespace gloo_rocm::bench
