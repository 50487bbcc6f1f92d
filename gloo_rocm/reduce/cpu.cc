#include "gloo_rocm/reduce/cpu.h"

#if defined(GLOO_ROCM_X86_KERNELS)
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <cstdint>

#include "gloo_rocm/error.h"
#include "support/text.h"

namespace gloo_rocm {

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> sets;
#if defined(GLOO_ROCM_X86_KERNELS)
  // The builtins also check that the OS saves the wide registers. Older compilers lack "f16c".
  __builtin_cpu_init();
  unsigned features = 0;
  unsigned unused = 0;
  __get_cpuid(1, &unused, &unused, &features, &unused);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    sets.push_back({"avx512", find_avx512_kernel});
  }
  if (__builtin_cpu_supports("avx2") && (features & bit_F16C) != 0) {
    sets.push_back({"avx2", find_avx2_kernel});
  }
#elif defined(GLOO_ROCM_ARM_KERNELS)
  sets.push_back({"neon", find_neon_kernel});
#endif
  sets.push_back({"baseline", find_baseline_kernel});
  return sets;
}

CpuKernel find_cpu_kernel(DataType type, ReduceOp op) {
  static const InstructionSet fastest = usable_instruction_sets().front();
  return fastest.find_kernel(type, op);
}

void multiply(DataType type, std::byte* target, const std::byte* source, std::size_t bytes,
              std::uint64_t factor) {
  constexpr std::size_t kPiece = 8 << 10;
  for (std::size_t bits = 8 * size_of(type); bits < 64; bits *= 2) factor |= factor << bits;
  alignas(64) std::array<std::uint64_t, kPiece / sizeof factor> factors;
  factors.fill(factor);
  const CpuKernel product = find_cpu_kernel(type, ReduceOp::product);
  for (std::size_t offset = 0; offset < bytes; offset += kPiece) {
    const std::array sources{source + offset, reinterpret_cast<const std::byte*>(factors.data())};
    product(target + offset, sources.data(), 2, std::min(bytes - offset, kPiece), {});
  }
}

void apply_function(const Reduction::Function& function, DataType type, std::byte* target,
                    std::span<const std::byte* const> sources, std::size_t bytes) try {
  constexpr std::size_t kPiece = 8 << 10;
  alignas(64) std::array<std::byte, kPiece> total;
  alignas(64) std::array<std::byte, kPiece> aligned;
  for (std::size_t offset = 0; offset < bytes; offset += kPiece) {
    const std::size_t size = std::min(bytes - offset, kPiece);
    std::copy_n(sources.front() + offset, size, total.data());
    for (const std::byte* source : sources.subspan(1)) {
      const std::byte* next = source + offset;
      if (reinterpret_cast<std::uintptr_t>(next) % size_of(type) != 0) {
        std::copy_n(next, size, aligned.data());
        next = aligned.data();
      }
      function(total.data(), next, size / size_of(type));
    }
    std::copy_n(total.data(), size, target + offset);
  }
} catch (const std::exception& error) {
  throw Error(concat("the custom operator threw: ", error.what()));
} catch (...) {
  throw Error("the custom operator threw what is not a std::exception");
}

}  // namespace gloo_rocm
