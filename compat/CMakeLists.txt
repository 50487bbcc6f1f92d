# The library behind <gloo/...>. It uses only the public API, and its headers show nothing of that.
add_library(gloo_rocm_compat
  buffers.cc bypasses.cc check.cc collectives.cc device.cc exchange.cc file_shelf.cc half.cc
  listeners.cc matcher.cc reductions.cc sequencer.cc session.cc start.cc sysfs.cc)
add_library(gloo_rocm::compat ALIAS gloo_rocm_compat)
gloo_rocm_configure_target(gloo_rocm_compat)
target_link_libraries(gloo_rocm_compat PRIVATE gloo_rocm)
if(GLOO_ROCM_HAS_REDIS)
  target_sources(gloo_rocm_compat PRIVATE redis_shelf.cc)
  target_link_libraries(gloo_rocm_compat PRIVATE $<BUILD_INTERFACE:gloo_rocm_hiredis>)
endif()
set_target_properties(gloo_rocm_compat PROPERTIES
  EXPORT_NAME compat INTERFACE_COMPILE_FEATURES cxx_std_14
  VERSION ${PROJECT_VERSION} SOVERSION ${GLOO_ROCM_SOVERSION})
gloo_rocm_export_only(gloo_rocm_compat _ZN4gloo6compat*)

file(READ config.h.in config)
string(CONFIGURE "${config}" config @ONLY)
file(GENERATE OUTPUT include/gloo/config.h CONTENT "${config}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS config.h.in)
target_include_directories(gloo_rocm_compat PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>)

# For a project that has vendored Gloo.
if(GLOO_ROCM_REPLACE_GLOO AND NOT PROJECT_IS_TOP_LEVEL)
  add_library(gloo ALIAS gloo_rocm_compat)
  if(USE_ROCM)
    add_library(gloo_hip ALIAS gloo_rocm_compat)
  endif()
endif()
