# Fails if a library's binary interface changes while its soname does not. See baseline.py.
#
# libgloo_rocm_hip has no baseline: only the core of the same build loads it.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__GLIBCXX__ cstddef GLOO_ROCM_HAS_LIBSTDCXX)
find_program(GLOO_ROCM_GCC g++)
if(NOT (BUILD_SHARED_LIBS AND GLOO_ROCM_GCC AND GLOO_ROCM_HAS_LIBSTDCXX AND
        CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND CMAKE_SIZEOF_VOID_P EQUAL 8))
  add_test(NAME abi.all COMMAND "${CMAKE_COMMAND}" -E echo
           "Skipped: the baselines are of shared libraries for x86-64 and libstdc++, and need g++")
  set_tests_properties(abi.all PROPERTIES LABELS "abi;packaging" SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()

add_custom_target(renew_abi)

# gloo_rocm_check_abi(<library> <argument of baseline.py>...)
function(gloo_rocm_check_abi library)
  set(command Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/baseline.py"
              $<TARGET_FILE:${library}> --compiler "${GLOO_ROCM_GCC}" ${ARGN})
  add_test(NAME abi.${library} COMMAND ${command})
  set_tests_properties(abi.${library} PROPERTIES LABELS "abi;packaging" TIMEOUT 300)
  add_custom_command(TARGET renew_abi POST_BUILD COMMAND ${command} --renew VERBATIM)
  add_dependencies(renew_abi ${library})
endfunction()

set(headers "${PROJECT_SOURCE_DIR}/include")
gloo_rocm_check_abi(gloo_rocm --headers "${headers}" --include "${headers}" --without mpi
                    --roots "gloo_rocm::\\w+")
if(GLOO_ROCM_HAS_MPI)
  gloo_rocm_check_abi(gloo_rocm_mpi)
endif()
if(BUILD_GLOO_COMPAT)
  # Most of Gloo's classes are all inline here. The library sees those that its functions mention,
  # and the exceptions.
  set(headers "${PROJECT_SOURCE_DIR}/compat/include")
  if(NOT GLOO_ROCM_HAS_REDIS)
    set(without --without redis)
  endif()
  gloo_rocm_check_abi(gloo_rocm_compat --headers "${headers}" --include "${headers}" ${without}
                      --include "${PROJECT_BINARY_DIR}/compat/include"
                      --roots "gloo::(\\w*Exception|EnforceNotMet)")
endif()

add_test(NAME abi.baseline_tool
         COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/baseline_test.py" -v)
set_tests_properties(abi.baseline_tool PROPERTIES LABELS "abi;packaging" TIMEOUT 300
                     ENVIRONMENT "GCC=${GLOO_ROCM_GCC};LIBRARY=$<TARGET_FILE:gloo_rocm>")
