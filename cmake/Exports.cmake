# gloo_rocm_export_only(<library> <symbol pattern>...)
#
# Hidden visibility is not enough to keep a shared library's exports to its API: instances of the
# standard library's templates stay visible. A version script hides those instances too.
function(gloo_rocm_export_only library)
  get_target_property(type ${library} TYPE)
  if(type STREQUAL "STATIC_LIBRARY")
    return()
  endif()
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${library}.map")
  file(CONFIGURE OUTPUT "${script}" CONTENT "{ global: ${ARGN}; local: *; };\n")
  target_link_options(${library} PRIVATE "LINKER:--version-script=${script}")
  # Undefined symbols are an error where that is possible. Clang's sanitizers leave their runtime's
  # symbols undefined, and a Python module leaves the interpreter's symbols undefined.
  if(type STREQUAL "SHARED_LIBRARY" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    target_link_options(${library} PRIVATE LINKER:--no-undefined)
  endif()
  set_property(TARGET ${library} APPEND PROPERTY LINK_DEPENDS "${script}")
endfunction()
