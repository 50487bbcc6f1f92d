# gloo_rocm_export_only(<library> <symbol pattern>...)
#
# Hidden visibility is not enough to keep a shared library's exports to its API: instances of the
# standard library's templates escape it. A version script hides those too.
function(gloo_rocm_export_only library)
  if(NOT BUILD_SHARED_LIBS)
    return()
  endif()
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${library}.map")
  file(CONFIGURE OUTPUT "${script}" CONTENT "{ global: ${ARGN}; local: *; };\n")
  # GCC can also insist that nothing is left undefined. Under clang, sanitizers leave some.
  target_link_options(${library} PRIVATE "LINKER:--version-script=${script}"
                      $<$<CXX_COMPILER_ID:GNU>:LINKER:--no-undefined>)
  set_property(TARGET ${library} APPEND PROPERTY LINK_DEPENDS "${script}")
endfunction()
