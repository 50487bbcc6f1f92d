# The quick checks of packaging/. scripts/check-recipes has the checks that build each recipe.
if(CMAKE_CROSSCOMPILING OR NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(commands "PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cmake")
gloo_rocm_add_packaging_test(recipes ${commands})

if(BUILD_SHARED_LIBS)
  list(JOIN GLOO_ROCM_TARGETS " " targets)
  gloo_rocm_add_packaging_test(cpack ${commands} "CMAKE=${CMAKE_COMMAND}"
    "CPACK=${CMAKE_CPACK_COMMAND}" "BUILD_DIR=${PROJECT_BINARY_DIR}"
    "AMD_TARGETS=$<$<BOOL:${USE_ROCM}>:${targets}>" "HAS_RCCL=$<BOOL:${BUILD_RCCL_COMPAT}>")
  set_tests_properties(packaging.cpack PROPERTIES SKIP_REGULAR_EXPRESSION "OK \\(skipped=")
  if(IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}" OR IS_ABSOLUTE "${CMAKE_INSTALL_INCLUDEDIR}")
    message(STATUS "Disabled, since CPack cannot move this prefix: packaging.cpack")
    set_tests_properties(packaging.cpack PROPERTIES DISABLED ON)
  endif()
endif()
