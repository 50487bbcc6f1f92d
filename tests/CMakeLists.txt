find_package(GTest REQUIRED)
include(GoogleTest)
# The python3 on PATH, rather than a versioned name such as python3.11 that CMake would prefer.
set(Python3_FIND_UNVERSIONED_NAMES FIRST)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

# gloo_rocm_configure_test(<program>): the flags of a GoogleTest program. Optimising its code would
# take longer than it saves. All these programs share one precompiled header, which a compiler
# accepts only with the flags that made it.
function(gloo_rocm_configure_test program)
  gloo_rocm_configure_target(${program})
  target_compile_options(${program} PRIVATE -O0)
  target_link_libraries(${program} PRIVATE GTest::gmock)
  if(NOT program STREQUAL "precompiled_headers")
    target_precompile_headers(${program} REUSE_FROM precompiled_headers)
  endif()
endfunction()

# This is a program only to get a program's flags. Without timestamps in it, clang's precompiled
# header can come from ccache.
file(CONFIGURE OUTPUT precompiled_headers.cc CONTENT "int main() {}\n")
add_executable(precompiled_headers "${CMAKE_CURRENT_BINARY_DIR}/precompiled_headers.cc")
gloo_rocm_configure_test(precompiled_headers)
target_precompile_headers(precompiled_headers PRIVATE <gmock/gmock.h> <algorithm> <chrono>
                          <filesystem> <fstream> <future> <latch> <random> <span> <thread>)
target_compile_options(precompiled_headers PRIVATE
                       "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

# gloo_rocm_add_test(<name> <source>... [OWN_LOADER] [TEST_PREFIX <text>] [PROPERTIES ...])
#
# A GoogleTest program that can call the library's internals. With OWN_LOADER, its sources define
# device_backend().
function(gloo_rocm_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg OWN_LOADER TEST_PREFIX PROPERTIES)
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  gloo_rocm_configure_test(${name})
  target_link_libraries(${name} PRIVATE gloo_rocm_objects own_configuration GTest::gtest_main)
  if(NOT arg_OWN_LOADER)
    target_link_libraries(${name} PRIVATE gloo_rocm_hip_loader)
  endif()
  list(TRANSFORM arg_TEST_PREFIX PREPEND "TEST_PREFIX;" OUTPUT_VARIABLE prefix)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES ${prefix}
                       PROPERTIES TIMEOUT 300 ENVIRONMENT GLOO_SOCKET_IFNAME=lo ${arg_PROPERTIES})
endfunction()

# gloo_rocm_add_test_library(<name> <source>...): code that several test programs share.
function(gloo_rocm_add_test_library name)
  add_library(${name} OBJECT ${ARGN})
  gloo_rocm_configure_target(${name})
  target_link_libraries(${name} PRIVATE GTest::gmock)
  # The reference and the fake GPU's kernels must round each product, as the library does.
  target_compile_options(${name} PRIVATE -O1 -ffp-contract=off)
endfunction()

gloo_rocm_add_test_library(reference fixtures/reference.cc)
gloo_rocm_add_test_library(own_configuration fixtures/own_configuration.cc)
target_compile_definitions(own_configuration
                           PRIVATE CONFIGURATION_DIRECTORY="${CMAKE_CURRENT_BINARY_DIR}/config")

add_subdirectory(support)
add_subdirectory(transport)
add_subdirectory(control)
add_subdirectory(rendezvous)
add_subdirectory(gloo_rocm)
add_subdirectory(abi)
add_subdirectory(examples)
add_subdirectory(system)
if(BUILD_BENCHMARK)
  add_subdirectory(benchmarks)
endif()
if(BUILD_GLOO_COMPAT)
  add_subdirectory(compat)
endif()
if(BUILD_RCCL_COMPAT)
  add_subdirectory(rccl)
endif()
add_subdirectory(scripts)
add_subdirectory(cmake)
add_subdirectory(packaging)
