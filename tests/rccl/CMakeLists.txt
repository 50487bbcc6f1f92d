# The suite knows only the C API and platform.h, so it is compiled once for three programs.
gloo_rocm_add_test_library(rccl_suite arguments_test.cc checked_calls.cc collectives_test.cc
  derived_test.cc ending_test.cc groups_test.cc init_test.cc main.cc memory_test.cc
  other_process.cc test_rank.cc)
target_compile_options(rccl_suite PRIVATE -O0)

# gloo_rocm_add_rccl_test(<name> <prefix> SOURCES <source>... [PROPERTIES ...])
#
# The suite on the shared library. The program has no copy of the core that could take its place.
function(gloo_rocm_add_rccl_test name prefix)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;PROPERTIES")
  add_executable(${name} exports_test.cc ${arg_SOURCES})
  gloo_rocm_configure_test(${name})
  target_link_libraries(${name} PRIVATE gloo_rocm_rccl rccl_suite reference own_configuration
                                        ${CMAKE_DL_LIBS})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       TEST_PREFIX ${prefix} PROPERTIES TIMEOUT 300 ${arg_PROPERTIES})
endfunction()

# A GPU build runs this suite too, where it shows that the library does without a GPU.
if(GLOO_ROCM_HAS_GPU)
  set(gpu_label LABELS gpu)
endif()
gloo_rocm_add_rccl_test(rccl_test rccl. SOURCES host_platform.cc PROPERTIES ${gpu_label})

gloo_rocm_add_test(rccl_fake_gpu_test OWN_LOADER gpu_platform.cc streams_test.cc
                   TEST_PREFIX rccl.fake.)
target_link_libraries(rccl_fake_gpu_test PRIVATE gloo_rocm_rccl_objects fake_gpu rccl_suite
                                                 reference)

if(GLOO_ROCM_HAS_GPU)
  gloo_rocm_add_rccl_test(rccl_gpu_test rccl.gpu. SOURCES gpu_platform.cc streams_test.cc
                          PROPERTIES LABELS gpu RESOURCE_LOCK gpu)
  target_link_libraries(rccl_gpu_test PRIVATE gloo_rocm_hip_runtime)
endif()

# gloo_rocm_add_rccl_c_test(<name> <test>): it is linked as C++, for the flags of a sanitizer.
enable_language(C)
function(gloo_rocm_add_rccl_c_test name test)
  add_executable(${name} c_api_test.c)
  gloo_rocm_configure_target(${name})
  set_target_properties(${name} PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF LINKER_LANGUAGE CXX)
  target_link_libraries(${name} PRIVATE gloo_rocm_rccl own_configuration)
  add_test(NAME ${test} COMMAND ${name})
  set_tests_properties(${test} PROPERTIES TIMEOUT 300)
endfunction()

gloo_rocm_add_rccl_c_test(rccl_c_test rccl.c)

if(NOT USE_CUDA)
  return()
endif()

# The target exists in every CUDA build, so that a script can name it.
get_target_property(toolkit gloo_rocm_hip_runtime INTERFACE_INCLUDE_DIRECTORIES)
find_file(toolkit_header nccl.h PATHS ${toolkit} NO_DEFAULT_PATH NO_CACHE)
if(toolkit_header)
  file(STRINGS "${toolkit_header}" is_recent REGEX "ncclCommRevoke")
endif()
if(is_recent)
  gloo_rocm_add_rccl_c_test(rccl_c_toolkit_test rccl.c.toolkit)
  target_compile_definitions(rccl_c_toolkit_test PRIVATE TOOLKIT_HEADER="${toolkit_header}")
  target_link_libraries(rccl_c_toolkit_test PRIVATE gloo_rocm_hip_runtime)
else()
  add_custom_target(rccl_c_toolkit_test)
  add_test(NAME rccl.c.toolkit COMMAND "${CMAKE_COMMAND}" -E echo
           "Skipped: the CUDA toolkit has no nccl.h of release 2.28.7 or later")
  set_tests_properties(rccl.c.toolkit PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endif()
set_tests_properties(rccl.c.toolkit PROPERTIES LABELS gpu RESOURCE_LOCK gpu)
