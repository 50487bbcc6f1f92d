# The harness is everything but the library being measured, so the same code measures gloo_rocm and
# its peers. A folder includes only the folders above it:
#
#   workload/  What a row measures, where its operands lie, and the interface to a library
#   cli/       The command line, in the benchmark's own form and in Gloo's
#   check/     Input data, the reference result, and the comparison
#   measure/   The timing loop, and the host, GPU and memory that it runs on
#   report/    The table and the JSON
#   links/     --links
#   tune/      --tune
#   run/       A whole program: starts the ranks and runs every row
#   html/      --report
#   status/    The output of --status
#
# The programs are in main/ (gloo-rocm-bench), peers/ and startup/. compare/ runs them all.
# rccl/ measures what RCCL's API adds to a call.
option(GLOO_ROCM_BUILD_PEERS "Also build the benchmark for Gloo, MPI and the bare limits" OFF)

find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

# Code that is never timed compiles several times faster without optimization. The library hides
# its support code, so the files that the harness needs are compiled again.
set(support deadline.cc descriptor.cc endpoint.cc host.cc interfaces.cc parse.cc
            process_marker.cc)
list(TRANSFORM support PREPEND "${gloo_rocm_SOURCE_DIR}/support/")
set(untimed
  workload/operands.cc
  cli/arguments.cc cli/command.cc cli/gloo_flags.cc cli/gloo_translation.cc cli/parser.cc
  cli/values.cc
  measure/resources.cc
  report/installation.cc report/json.cc report/outputs.cc report/table.cc
  links/faults.cc links/findings.cc links/links.cc links/print.cc links/progress.cc
  links/schedule.cc links/tcp_counters.cc links/tournament.cc
  tune/switch_points.cc tune/tuner.cc
  html/comparison.cc html/curves.cc html/heat_map.cc html/markup.cc html/report_page.cc html/run.cc
  status/prometheus.cc status/table.cc
  run/launch.cc run/program.cc)
add_library(gloo_rocm_bench_untimed OBJECT ${untimed} ${support})
gloo_rocm_configure_target(gloo_rocm_bench_untimed)
target_link_libraries(gloo_rocm_bench_untimed PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(${untimed} PROPERTIES UNITY_GROUP harness)
set_source_files_properties(${support} PROPERTIES UNITY_GROUP support)
set_target_properties(gloo_rocm_bench_untimed PROPERTIES UNITY_BUILD_MODE GROUP)

# The timing loop, and the checks, which work on every element. -O3 would only slow their build.
add_library(gloo_rocm_bench_harness STATIC check/check.cc check/memory.cc check/pattern.cc
            links/pair.cc measure/queued_calls.cc measure/runner.cc
            $<TARGET_OBJECTS:gloo_rocm_bench_untimed>)
gloo_rocm_configure_target(gloo_rocm_bench_harness)

# These flags override the builder's, so a distribution's build does not get them.
if(GLOO_ROCM_FAST_BUILD)
  target_compile_options(gloo_rocm_bench_untimed PRIVATE -O0 -U_FORTIFY_SOURCE)
  target_compile_options(gloo_rocm_bench_harness PRIVATE $<$<CONFIG:Release,RelWithDebInfo>:-O2>)
endif()

add_executable(gloo-rocm-bench main/calls.cc main/info.cc main/main.cc main/mpi_bootstrap.cc
                               main/status.cc)
gloo_rocm_configure_target(gloo-rocm-bench)
target_link_libraries(gloo-rocm-bench PRIVATE gloo_rocm_bench_harness
                      $<TARGET_NAME_IF_EXISTS:gloo_rocm_mpi> gloo_rocm::gloo_rocm ${CMAKE_DL_LIBS})
set_target_properties(gloo-rocm-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${gloo_rocm_BINARY_DIR}")

add_subdirectory(startup)
if(BUILD_RCCL_COMPAT)
  add_subdirectory(rccl)
endif()
if(GLOO_ROCM_BUILD_PEERS)
  add_subdirectory(peers)
endif()
