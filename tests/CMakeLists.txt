find_package(GTest REQUIRED)
include(GoogleTest)

# gloo_rocm_add_test(<name> <sources>...): a GoogleTest program that sees the library's insides.
function(gloo_rocm_add_test name)
  add_executable(${name} ${ARGN})
  gloo_rocm_configure_target(${name})
  target_link_libraries(${name} PRIVATE gloo_rocm_objects GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 300 ENVIRONMENT GLOO_SOCKET_IFNAME=lo)
endfunction()

add_subdirectory(support)
add_subdirectory(rendezvous)
if(BUILD_BENCHMARK)
  add_subdirectory(benchmarks)
endif()
add_subdirectory(packaging)
