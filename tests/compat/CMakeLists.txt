# gloo_rocm_add_portable_test(<name> <library> <gtest_discover_tests argument>...)
#
# The tests that know only Gloo's API, in C++14.
function(gloo_rocm_add_portable_test name library)
  add_executable(${name} algorithms_test.cc basics_test.cc buffers_test.cc collectives_test.cc)
  gloo_rocm_configure_target(${name})
  set_target_properties(${name} PROPERTIES COMPILE_FEATURES "" CXX_STANDARD 14)
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${library} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST ${ARGN} PROPERTIES TIMEOUT 300 LABELS compat)
endfunction()

gloo_rocm_add_portable_test(compat_test gloo_rocm::compat TEST_PREFIX compat.)
gtest_discover_tests(compat_test DISCOVERY_MODE PRE_TEST TEST_PREFIX compat.tcp.
                     TEST_FILTER -Basics.*:Stores.*:Devices.*:Contexts.*:Algorithms.*
                     PROPERTIES TIMEOUT 300 LABELS compat ENVIRONMENT GLOO_ROCM_TRANSPORT=tcp)

# The same on Gloo itself, which shows that they expect what Gloo does. Only releases before 2025
# take a store by reference.
find_library(GLOO_ROCM_GLOO_LIBRARY gloo)
find_path(GLOO_ROCM_GLOO_INCLUDE_DIR gloo/transport/tcp/pair.h)
if(GLOO_ROCM_GLOO_LIBRARY AND GLOO_ROCM_GLOO_INCLUDE_DIR AND
   NOT EXISTS "${GLOO_ROCM_GLOO_INCLUDE_DIR}/gloo/common/store.h")
  gloo_rocm_add_portable_test(compat_on_gloo_test "${GLOO_ROCM_GLOO_LIBRARY}" TEST_PREFIX gloo.
                              TEST_FILTER -BeyondGloo.*)
  target_include_directories(compat_on_gloo_test SYSTEM PRIVATE "${GLOO_ROCM_GLOO_INCLUDE_DIR}")
  set_target_properties(compat_on_gloo_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
else()
  add_test(NAME gloo.all COMMAND "${CMAKE_COMMAND}" -E echo "Skipped: needs Debian 12's libgloo-dev")
  set_tests_properties(gloo.all PROPERTIES LABELS compat SKIP_REGULAR_EXPRESSION Skipped)
endif()

# These see the library's insides, and the compatibility library binds to the copy that they export.
gloo_rocm_add_test(compat_extras_test OWN_LOADER hip_test.cc newer_api_test.cc suspension_test.cc
                   TEST_PREFIX compat. PROPERTIES LABELS compat)
target_link_libraries(compat_extras_test PRIVATE fake_gpu gloo_rocm::compat)

if(GLOO_ROCM_HAS_GPU)
  gloo_rocm_add_test(compat_gpu_test hip_test.cc TEST_PREFIX compat.gpu.
                     PROPERTIES LABELS gpu RESOURCE_LOCK gpu)
  target_link_libraries(compat_gpu_test PRIVATE gloo_rocm_hip_runtime gloo_rocm::compat)
  target_include_directories(compat_gpu_test PRIVATE $<$<BOOL:${USE_CUDA}>:${CMAKE_CURRENT_SOURCE_DIR}/cuda>)
  set_target_properties(compat_gpu_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

if(own_mpi)
  add_executable(compat_mpi_ranks mpi_ranks.cc)
  gloo_rocm_configure_target(compat_mpi_ranks)
  target_compile_options(compat_mpi_ranks PRIVATE -O0)
  target_link_libraries(compat_mpi_ranks PRIVATE gloo_rocm::compat MPI::MPI_CXX)
  add_test(NAME compat.mpi COMMAND Python3::Interpreter -B
           "${CMAKE_CURRENT_SOURCE_DIR}/../system/launchers/mpirun.py" ${own_mpi} 4
           $<TARGET_FILE:compat_mpi_ranks>)
  set_tests_properties(compat.mpi PROPERTIES LABELS "compat;launchers" TIMEOUT 300
                       SKIP_RETURN_CODE 77)
endif()
