# The library behind <gloo/...>. It uses only the public API and generic code of support/, and its
# headers show neither.
add_library(gloo_rocm_compat
  bootstrap.cc buffers.cc check.cc collectives.cc communicators.cc deadline.cc device.cc
  ibverbs.cc incoming_writes.cc reductions.cc stores.cc sysfs.cc transfers.cc transport_context.cc)
add_library(gloo_rocm::compat ALIAS gloo_rocm_compat)
gloo_rocm_configure_target(gloo_rocm_compat)
target_link_libraries(gloo_rocm_compat PRIVATE gloo_rocm $<TARGET_NAME_IF_EXISTS:gloo_rocm_hidden>)
target_link_options(gloo_rocm_compat PRIVATE LINKER:--as-needed)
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
