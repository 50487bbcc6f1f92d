// Reductions on the CPU: the kernels, chosen by instruction set at run time, and users' functions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "gloo_rocm/reduce/rules.h"
#include "gloo_rocm/reduction.h"

namespace gloo_rocm {

/// Reduces `bytes` of each of `count` sources, in order, into `target`, which may be a source.
/// One source is enough. Any alignment will do, and the thread's rounding and flush-to-zero modes
/// have no effect.
using CpuKernel = void (*)(std::byte* target, const std::byte* const* sources, int count,
                           std::size_t bytes, const Scaling& scaling);

/// One build of vector_kernels.cc.
struct InstructionSet {
  std::string_view name;
  CpuKernel (*find_kernel)(DataType type, ReduceOp op);
};

/// The instruction sets that this CPU can run, fastest first.
std::vector<InstructionSet> usable_instruction_sets();

/// The fastest kernel for a type and an operator. Null for `custom` and for an undefined pair.
CpuKernel find_cpu_kernel(DataType type, ReduceOp op);

CpuKernel find_baseline_kernel(DataType type, ReduceOp op);
CpuKernel find_avx2_kernel(DataType type, ReduceOp op);
CpuKernel find_avx512_kernel(DataType type, ReduceOp op);
CpuKernel find_neon_kernel(DataType type, ReduceOp op);

/// Sets `bytes` of `target` to the products of `source` and the element that `factor` starts with.
void multiply(DataType type, std::byte* target, const std::byte* source, std::size_t bytes,
              std::uint64_t factor);

/// Folds `bytes` of each source, in order, into `target`, which may be a source. `function` gets
/// aligned memory even if the operands are unaligned. Any exception from it becomes an Error.
void apply_function(const Reduction::Function& function, DataType type, std::byte* target,
                    std::span<const std::byte* const> sources, std::size_t bytes);

}  // namespace gloo_rocm
