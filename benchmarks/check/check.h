// One more call after the timed calls, whose result is compared with the reference.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "benchmarks/check/memory.h"
#include "benchmarks/workload/backend.h"
#include "benchmarks/workload/operands.h"
#include "benchmarks/workload/workload.h"

namespace gloo_rocm::bench {

/// The elements that `call` gets wrong on this rank, or changes though they are only inputs. For a
/// barrier, 1 if the barrier ends too soon. All ranks call this together.
std::uint64_t check_call(Backend& backend, const Memory& memory, const Workload& work,
                         Guarantee guarantee, std::span<const Operands> operands,
                         const std::function<void()>& call);

}  // namespace gloo_rocm::bench
