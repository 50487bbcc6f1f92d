# The MPI library under the real mpirun of Open MPI and of MPICH. Their binary interfaces differ, so
# its sources and its tests are compiled for each.
include(CheckCXXSymbolExists)

# gloo_rocm_skip_test(<name> <reason>): a test that CTest counts as skipped.
function(gloo_rocm_skip_test name reason)
  add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" -E echo "Skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES LABELS mpi SKIP_REGULAR_EXPRESSION "Skipped")
endfunction()

# gloo_rocm_add_mpi_test(<name> <mpi> <VARIABLE=value>...)
function(gloo_rocm_add_mpi_test name mpi)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B
           "${CMAKE_CURRENT_SOURCE_DIR}/../../system/launchers/mpirun.py" ${mpi} 4
           $<TARGET_FILE:${mpi}_test> --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS mpi TIMEOUT 300 SKIP_RETURN_CODE 77
                       ENVIRONMENT "${ARGN}")
endfunction()

# Which of the two the build itself uses, if either. Other tests start its programs with that one.
set(own_mpi "")
if(GLOO_ROCM_HAS_MPI)
  set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_CXX)
  check_cxx_symbol_exists(OPEN_MPI mpi.h GLOO_ROCM_MPI_IS_OPENMPI)
  check_cxx_symbol_exists(MPICH_VERSION mpi.h GLOO_ROCM_MPI_IS_MPICH)
  if(GLOO_ROCM_MPI_IS_OPENMPI)
    set(own_mpi openmpi)
  elseif(GLOO_ROCM_MPI_IS_MPICH)
    set(own_mpi mpich)
  endif()
  get_target_property(sources gloo_rocm_mpi SOURCES)
  list(TRANSFORM sources PREPEND "${PROJECT_SOURCE_DIR}/gloo_rocm/mpi/")

  # The install test builds and runs the example. This gives it the warnings and a compile command.
  add_library(mpi_example OBJECT "${PROJECT_SOURCE_DIR}/examples/mpi_groups.cc")
  gloo_rocm_configure_target(mpi_example)
  target_link_libraries(mpi_example PRIVATE gloo_rocm::mpi)
endif()
set(own_mpi "${own_mpi}" PARENT_SCOPE)

foreach(mpi openmpi mpich)
  find_program(GLOO_ROCM_MPICXX_${mpi} mpicxx.${mpi})
  if(NOT GLOO_ROCM_HAS_MPI)
    gloo_rocm_skip_test(mpi.${mpi} "this build has no MPI (-DUSE_MPI=ON)")
    continue()
  elseif(NOT mpi STREQUAL own_mpi AND NOT GLOO_ROCM_MPICXX_${mpi})
    gloo_rocm_skip_test(mpi.${mpi} "mpicxx.${mpi} was not found (Debian: lib${mpi}-dev)")
    continue()
  endif()

  add_executable(${mpi}_test from_mpi_test.cc main.cc ${sources})
  gloo_rocm_configure_test(${mpi}_test)
  target_link_libraries(${mpi}_test PRIVATE gloo_rocm_objects gloo_rocm_hip_loader)
  if(mpi STREQUAL own_mpi)
    target_link_libraries(${mpi}_test PRIVATE MPI::MPI_CXX)
  else()
    execute_process(COMMAND "${GLOO_ROCM_MPICXX_${mpi}}" -show OUTPUT_VARIABLE shown
                    COMMAND_ERROR_IS_FATAL ANY)
    separate_arguments(libraries UNIX_COMMAND "${shown}")
    set(includes ${libraries})
    list(FILTER includes INCLUDE REGEX "^-I")
    list(TRANSFORM includes REPLACE "^-I" "")
    list(FILTER libraries INCLUDE REGEX "^-(L|l|Wl,)")
    target_include_directories(${mpi}_test SYSTEM PRIVATE ${includes})
    target_compile_definitions(${mpi}_test PRIVATE MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
    target_link_libraries(${mpi}_test PRIVATE ${libraries})
  endif()
  gloo_rocm_add_mpi_test(mpi.${mpi} ${mpi})
endforeach()

# Over TCP, even a small message waits until both of its ranks have called MPI to connect.
if(TARGET openmpi_test)
  gloo_rocm_add_mpi_test(mpi.openmpi_tcp openmpi OMPI_MCA_btl=self,tcp)
endif()
