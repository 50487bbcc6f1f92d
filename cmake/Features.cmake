# The optional libraries. Each USE_* option requires its library when ON, does not look for it when
# OFF, and when unset uses the library if it is found. The result is GLOO_ROCM_HAS_<feature>, both
# as a CMake variable and as a macro.

function(gloo_rocm_describe_package result package)
  if(package STREQUAL "OpenSSL")
    set(text "OpenSSL ${OPENSSL_VERSION}, ${OPENSSL_SSL_LIBRARY}")
  elseif(package STREQUAL "MPI")
    set(text "MPI ${MPI_CXX_VERSION}, ${MPI_CXX_COMPILER}")
  else()
    set(text "${package} ${${package}_VERSION}, ${${package}_LIBRARY}")
  endif()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

# gloo_rocm_find_feature(<feature> <option> <what> <Debian package> <package> <find_package arg>...)
macro(gloo_rocm_find_feature feature option what debian package)
  gloo_rocm_read_choice(choice ${option} "${what}")
  set(GLOO_ROCM_HAS_${feature} OFF)
  if(choice STREQUAL "OFF")
    gloo_rocm_summarize(${option} "no: turned off")
  else()
    find_package(${package} ${ARGN} QUIET)
    if(${package}_FOUND)
      set(GLOO_ROCM_HAS_${feature} ON)
      gloo_rocm_describe_package(description ${package})
      gloo_rocm_summarize(${option} "yes: ${description}")
    elseif(choice STREQUAL "ON")
      message(FATAL_ERROR "${option} is on, but ${what} was not found. Install it (on Debian, "
                          "${debian}), add its prefix to CMAKE_PREFIX_PATH, or set ${option}=OFF.")
    else()
      gloo_rocm_summarize(${option} "no: ${what} was not found (Debian: ${debian})")
    endif()
  endif()
  add_compile_definitions(GLOO_ROCM_HAS_${feature}=$<BOOL:${GLOO_ROCM_HAS_${feature}}>)
endmacro()

# gloo_rocm_use_feature(<feature> <imported target>...): links the targets if the feature is on.
function(gloo_rocm_use_feature feature)
  if(GLOO_ROCM_HAS_${feature})
    target_link_libraries(gloo_rocm_objects PUBLIC ${ARGN})
    foreach(target IN LISTS ARGN)
      get_target_property(file ${target} LOCATION)
      set_property(GLOBAL APPEND PROPERTY GLOO_ROCM_FEATURE_LIBRARIES "${file}")
    endforeach()
  endif()
endfunction()

# gloo_rocm_find_library(<package> <header> <library> <version header> <version macros' regex>)
#
# The body of a find module.
macro(gloo_rocm_find_library package header library version_header version)
  find_path(${package}_INCLUDE_DIR ${header})
  find_library(${package}_LIBRARY ${library})
  mark_as_advanced(${package}_INCLUDE_DIR ${package}_LIBRARY)
  include(FindPackageHandleStandardArgs)
  find_package_handle_standard_args(${package} REQUIRED_VARS ${package}_LIBRARY
                                                             ${package}_INCLUDE_DIR)
  if(${package}_FOUND)
    file(STRINGS "${${package}_INCLUDE_DIR}/${version_header}" numbers
         REGEX "^#define ${version} ")
    list(TRANSFORM numbers REPLACE "^.* " "")
    list(JOIN numbers . ${package}_VERSION)
    add_library(gloo_rocm_${library} UNKNOWN IMPORTED)
    set_target_properties(gloo_rocm_${library} PROPERTIES
                          IMPORTED_LOCATION "${${package}_LIBRARY}"
                          INTERFACE_INCLUDE_DIRECTORIES "${${package}_INCLUDE_DIR}")
  endif()
endmacro()

list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}")
set(MPI_CXX_SKIP_MPICXX ON)
gloo_rocm_find_feature(TLS USE_TCP_OPENSSL_LINK "OpenSSL 3 or later" libssl-dev OpenSSL 3)
gloo_rocm_find_feature(UV USE_LIBUV libuv libuv1-dev LibUV MODULE)
gloo_rocm_find_feature(FABRIC USE_LIBFABRIC libfabric libfabric-dev Libfabric MODULE)
gloo_rocm_find_feature(REDIS USE_REDIS hiredis libhiredis-dev Hiredis MODULE)
gloo_rocm_find_feature(MPI USE_MPI MPI libopenmpi-dev MPI COMPONENTS CXX)
