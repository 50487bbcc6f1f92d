include(HeaderHash.cmake)
gloo_rocm_hash_shared_headers(hash "${PROJECT_SOURCE_DIR}")
add_library(gloo_rocm_header_hash INTERFACE IMPORTED GLOBAL)
target_compile_definitions(gloo_rocm_header_hash INTERFACE GLOO_ROCM_HEADER_HASH="${hash}")

# Finds the GPU library at run time, so the core is the same with and without a GPU build.
add_library(gloo_rocm_hip_loader OBJECT loader.cc)
gloo_rocm_configure_target(gloo_rocm_hip_loader)
target_link_libraries(gloo_rocm_hip_loader PRIVATE gloo_rocm_header_hash)
if(BUILD_SHARED_LIBS)
  set(soname "libgloo_rocm_hip.so.${GLOO_ROCM_SOVERSION}")
  target_compile_definitions(gloo_rocm_hip_loader PRIVATE GLOO_ROCM_HIP_LIBRARY="${soname}")
  target_link_libraries(gloo_rocm_hip_loader PRIVATE ${CMAKE_DL_LIBS})
endif()

if(NOT GLOO_ROCM_HAS_GPU)
  return()
endif()

# The GPU library. Only kernels.hip has device code; the host compiler builds the rest.
add_library(gloo_rocm_hip architecture.cc backend.cc device_pool.cc hip_queue.cc peer_memory.cc
                          process.cc window.cc)
gloo_rocm_configure_target(gloo_rocm_hip)
target_link_libraries(gloo_rocm_hip PRIVATE $<BUILD_INTERFACE:gloo_rocm_header_hash>)
gloo_rocm_add_kernels(gloo_rocm_hip kernels.hip DEFER_REGISTRATION)
gloo_rocm_export_only(gloo_rocm_hip gloo_rocm_device_backend)
list(JOIN GLOO_ROCM_TARGETS "," targets)
target_compile_definitions(gloo_rocm_hip PRIVATE GLOO_ROCM_TARGETS="${targets}")
set_target_properties(gloo_rocm_hip PROPERTIES VERSION ${PROJECT_VERSION}
                                               SOVERSION ${GLOO_ROCM_SOVERSION})

if(BUILD_SHARED_LIBS)
  # Whatever loads the library builds it. Ninja drops a direct dependency of objects on a library.
  add_custom_target(gloo_rocm_hip_built DEPENDS gloo_rocm_hip)
  add_dependencies(gloo_rocm_hip_loader gloo_rocm_hip_built)
else()
  target_compile_definitions(gloo_rocm_hip_loader PRIVATE GLOO_ROCM_HIP_LINKED)
  target_link_libraries(gloo_rocm_hip_loader PUBLIC gloo_rocm_hip)
endif()

# The GPU library hides launch(). The kernels' tests and benchmark take it from this archive of the
# library's own objects, so they run the very code that is shipped.
get_target_property(kernels gloo_rocm_hip SOURCES)
list(FILTER kernels INCLUDE REGEX "\\.o$")
add_library(gloo_rocm_hip_hidden STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:gloo_rocm_hip> ${kernels})
add_dependencies(gloo_rocm_hip_hidden gloo_rocm_hip)
target_link_libraries(gloo_rocm_hip_hidden PUBLIC gloo_rocm_hip_runtime)
set_target_properties(gloo_rocm_hip_hidden PROPERTIES LINKER_LANGUAGE CXX)

# For those who work on the kernels, so it is built on request and not installed. scripts/compare
# builds it without the other tests.
if(BUILD_BENCHMARK)
  add_executable(gloo-rocm-kernel-bench EXCLUDE_FROM_ALL
                 "${PROJECT_SOURCE_DIR}/tests/gloo_rocm/hip/kernel_bench.cc")
  gloo_rocm_configure_target(gloo-rocm-kernel-bench)
  target_link_libraries(gloo-rocm-kernel-bench PRIVATE gloo_rocm_objects gloo_rocm_hip_loader
                                                       gloo_rocm_hip_hidden)
endif()
