# Runs the AMD machine code of the build in an interpreter. docs/testing.md says what that shows.

# The tools must be the compiler's own: older tools cannot decode newer GPUs' instructions.
find_program(GLOO_ROCM_LLVM_OBJDUMP llvm-objdump HINTS ${GLOO_ROCM_HIP_LLVM_BIN} REQUIRED)
find_program(GLOO_ROCM_LLVM_READELF llvm-readelf HINTS ${GLOO_ROCM_HIP_LLVM_BIN} REQUIRED)
find_program(GLOO_ROCM_OFFLOAD_BUNDLER clang-offload-bundler HINTS ${GLOO_ROCM_HIP_LLVM_BIN} REQUIRED)

gloo_rocm_add_test_library(amd_isa caches.cc code_object.cc instruction_table.cc listing.cc
  machine.cc wave.cc comparison_instructions.cc control_instructions.cc float_instructions.cc
  integer_instructions.cc memory_instructions.cc scalar_instructions.cc)
# The tests spend nearly all their time in its loops over lanes.
target_compile_options(amd_isa PRIVATE -O3)
foreach(tool LLVM_OBJDUMP LLVM_READELF OFFLOAD_BUNDLER)
  target_compile_definitions(amd_isa PRIVATE GLOO_ROCM_${tool}="${GLOO_ROCM_${tool}}")
endforeach()

gloo_rocm_add_test(amd_isa_test cancellation_test.cc library_test.cc message_kernel_test.cc
  mutations.cc plan_kernel_test.cc plan_mutation_test.cc premultiply_kernel_test.cc
  simulated_group.cc stream.cc PROPERTIES LABELS amd_isa)
list(JOIN GLOO_ROCM_TARGETS "," targets)
target_compile_definitions(amd_isa_test PRIVATE GLOO_ROCM_TARGETS="${targets}")
target_link_libraries(amd_isa_test PRIVATE amd_isa gloo_rocm_hip_hidden kernel_suite reference)
# The GPU library must find this program's HIP functions before the runtime's.
set_target_properties(amd_isa_test PROPERTIES ENABLE_EXPORTS ON)
