# The harness is a client of the library, so its tests do without gloo_rocm_add_test.
add_executable(benchmark_test check/check_test.cc check/pattern_test.cc cli/arguments_test.cc
               cli/gloo_translation_test.cc links/findings_test.cc links/progress_test.cc
               links/schedule_test.cc measure/queued_calls_test.cc measure/runner_test.cc
               tune/switch_points_test.cc)
gloo_rocm_configure_test(benchmark_test)
target_link_libraries(benchmark_test PRIVATE gloo_rocm_bench_harness gloo_rocm::gloo_rocm
                                             GTest::gtest_main)
gtest_discover_tests(benchmark_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

add_test(NAME Benchmark.Program
         COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/main/program_test.py")
set(variables "BENCH=$<TARGET_FILE:gloo-rocm-bench>"
              "HAS_MPI=$<BOOL:${GLOO_ROCM_HAS_MPI}>" "HAS_TLS=$<BOOL:${GLOO_ROCM_HAS_TLS}>"
              "HAS_REDIS=$<BOOL:${GLOO_ROCM_HAS_REDIS}>")
set_tests_properties(Benchmark.Program PROPERTIES TIMEOUT 300 ENVIRONMENT "${variables}")

add_test(NAME Benchmark.Report
         COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/html/report_test.py")
set_tests_properties(Benchmark.Report PROPERTIES TIMEOUT 120 ENVIRONMENT "${variables}")

# A test that may be skipped has a suite of its own, so that its skip hides no failure.
foreach(suite Logic Run SlowLink DelayedLink)
  add_test(NAME Compare.${suite}
           COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/compare/compare_test.py"
                   -v ${suite})
  set_tests_properties(Compare.${suite} PROPERTIES TIMEOUT 120
    SKIP_REGULAR_EXPRESSION "\\.\\.\\. skipped"
    ENVIRONMENT "PROGRAMS=${gloo_rocm_BINARY_DIR};PYTHONPATH=${gloo_rocm_SOURCE_DIR}/benchmarks")
endforeach()
set_tests_properties(Compare.SlowLink Compare.DelayedLink PROPERTIES LABELS network)

if(CMAKE_CROSSCOMPILING)
  set_tests_properties(Benchmark.Program Benchmark.Report Compare.Run Compare.SlowLink
                       Compare.DelayedLink PROPERTIES DISABLED ON)
endif()
