# gloo_rocm_export_only(<library> <symbol pattern>...)
#
# Hidden visibility is not enough to keep a shared library's exports to its API: instances of the
# standard library's templates escape it. A version script hides those too.
function(gloo_rocm_export_only library)
  get_target_property(type ${library} TYPE)
  if(type STREQUAL "STATIC_LIBRARY")
    return()
  endif()
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${library}.map")
  file(CONFIGURE OUTPUT "${script}" CONTENT "{ global: ${ARGN}; local: *; };\n")
  target_link_options(${library} PRIVATE "LINKER:--version-script=${script}")
  # GCC can also insist that nothing is left undefined. Under clang, sanitizers leave some, and a
  # Python module leaves the interpreter's.
  if(type STREQUAL "SHARED_LIBRARY" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    target_link_options(${library} PRIVATE LINKER:--no-undefined)
  endif()
  set_property(TARGET ${library} APPEND PROPERTY LINK_DEPENDS "${script}")
endfunction()
