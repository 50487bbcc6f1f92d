# An example and the benchmark, started by each real launcher.
set(variables "EXAMPLE=$<TARGET_FILE:data_parallel>" "BENCH_MPI=${own_mpi}"
              "BENCH=$<$<TARGET_EXISTS:gloo-rocm-bench>:$<TARGET_FILE:gloo-rocm-bench>>")

# gloo_rocm_add_launcher_test(<launcher> <script> <argument>...)
function(gloo_rocm_add_launcher_test launcher script)
  add_test(NAME launchers.${launcher}
           COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/${script}" -v ${ARGN})
  set_tests_properties(launchers.${launcher} PROPERTIES LABELS launchers TIMEOUT 600
                       SKIP_RETURN_CODE 77 ENVIRONMENT "${variables}")
endfunction()

gloo_rocm_add_launcher_test(openmpi mpirun_test.py OpenMpi)
gloo_rocm_add_launcher_test(mpich mpirun_test.py Mpich)
gloo_rocm_add_launcher_test(slurm slurm_test.py)
gloo_rocm_add_launcher_test(torchrun torchrun_test.py)
