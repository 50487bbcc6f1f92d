option(GLOO_ROCM_BUILD_PEERS "Also build the benchmark for Gloo, MPI and two bare limits" OFF)

find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

# Everything but the library being measured, so that the peers are measured by the same code. The
# library hides its support code, so what is needed of that is compiled again.
set(support cgroup.cc descriptor.cc endpoint.cc host.cc interfaces.cc parse.cc)
list(TRANSFORM support PREPEND "${gloo_rocm_SOURCE_DIR}/support/")
set_source_files_properties(${support} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(gloo_rocm_bench_harness STATIC
  arguments.cc check.cc combinations.cc footprint.cc gloo_benchmarks.cc gloo_flags.cc
  gloo_translation.cc json.cc launch.cc memory.cc meter.cc operands.cc pattern.cc program.cc
  reference.cc rows.cc site.cc sizes.cc spelling.cc statistics.cc sweep.cc switch_points.cc table.cc
  tuner.cc ${support})
gloo_rocm_configure_target(gloo_rocm_bench_harness)
target_link_libraries(gloo_rocm_bench_harness PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

# These two are slow to compile and are never timed.
set_source_files_properties(arguments.cc json.cc PROPERTIES
                            COMPILE_OPTIONS $<$<CONFIG:Release,RelWithDebInfo>:-O1>)

add_executable(gloo-rocm-bench info.cc library_calls.cc main.cc mpi_start.cc)
gloo_rocm_configure_target(gloo-rocm-bench)
target_link_libraries(gloo-rocm-bench PRIVATE gloo_rocm_bench_harness gloo_rocm_hip_loader
                                              ${CMAKE_DL_LIBS})
target_compile_definitions(gloo-rocm-bench PRIVATE GLOO_ROCM_HAS_MPI=$<BOOL:${GLOO_ROCM_HAS_MPI}>)
# The archive of hidden code comes last, or the program would measure a copy of the library.
target_link_libraries(gloo-rocm-bench PRIVATE $<TARGET_NAME_IF_EXISTS:gloo_rocm_mpi>
                      gloo_rocm::gloo_rocm $<TARGET_NAME_IF_EXISTS:gloo_rocm_hidden>)
set_target_properties(gloo-rocm-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${gloo_rocm_BINARY_DIR}")

# For those who work on the kernels, so it is built on request and not installed.
if(GLOO_ROCM_HAS_GPU)
  add_executable(gloo-rocm-kernel-bench EXCLUDE_FROM_ALL kernels.cc)
  gloo_rocm_configure_target(gloo-rocm-kernel-bench)
  target_link_libraries(gloo-rocm-kernel-bench PRIVATE gloo_rocm_objects gloo_rocm_hip_loader
                        gloo_rocm_hip_runtime)
endif()

add_subdirectory(startup)
if(GLOO_ROCM_BUILD_PEERS)
  add_subdirectory(peers)
  if(BUILD_GLOO_COMPAT)
    add_subdirectory(compat)
  endif()
endif()
