#include "gloo_rocm/reduce/cpu.h"

#if defined(GLOO_ROCM_X86_KERNELS)
#include <cpuid.h>
#endif

namespace gloo_rocm {

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> sets;
#if defined(GLOO_ROCM_X86_KERNELS)
  // The builtins also ask whether the kernel saves the wide registers. Older ones lack "f16c".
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

}  // namespace gloo_rocm
