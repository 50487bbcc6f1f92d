target_sources(gloo_rocm_objects PRIVATE cpu.cc)

# Builds vector_kernels.cc for one instruction set. Results must not depend on the builder's
# flags, and the kernels rely on inlining, so these flags hold in every kind of build.
function(gloo_rocm_add_instruction_set name)
  set(target gloo_rocm_${name}_kernels)
  string(TOUPPER ${name} macro)
  add_library(${target} OBJECT vector_kernels.cc)
  gloo_rocm_configure_target(${target})
  target_compile_definitions(${target} PRIVATE GLOO_ROCM_${macro}
                             GLOO_ROCM_FIND_KERNEL=find_${name}_kernel)
  target_compile_options(${target} PRIVATE -O2 -fno-fast-math -ffp-contract=off ${ARGN})
  target_sources(gloo_rocm_objects INTERFACE $<TARGET_OBJECTS:${target}>)
  add_dependencies(gloo_rocm_objects ${target})
endfunction()

gloo_rocm_add_instruction_set(baseline)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" GLOO_ROCM_IS_X86_64)
check_cxx_symbol_exists(__aarch64__ "" GLOO_ROCM_IS_AARCH64)
if(GLOO_ROCM_IS_X86_64)
  gloo_rocm_add_instruction_set(avx2 -mavx2 -mf16c)
  gloo_rocm_add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  target_compile_definitions(gloo_rocm_objects PRIVATE GLOO_ROCM_X86_KERNELS)
elseif(GLOO_ROCM_IS_AARCH64)
  gloo_rocm_add_instruction_set(neon)
  target_compile_definitions(gloo_rocm_objects PRIVATE GLOO_ROCM_ARM_KERNELS)
endif()
