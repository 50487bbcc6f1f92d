// One more call after the timed ones, whose result is compared with the reference.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "benchmarks/group.h"
#include "benchmarks/memory.h"
#include "benchmarks/operands.h"
#include "benchmarks/workload.h"

namespace gloo_rocm::bench {

/// The elements that `call` gets wrong on this rank, or changes though they are only inputs. For a
/// barrier, 1 if it ends too soon. All ranks call this together.
std::uint64_t check_call(Group& group, const Memory& memory, const Workload& work, Promise promise,
                         std::span<const Operands> operands, const std::function<void()>& call);

}  // namespace gloo_rocm::bench
