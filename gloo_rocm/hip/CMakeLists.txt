# Finds the GPU library at run time, so the core is the same with and without a GPU build.
add_library(gloo_rocm_hip_loader OBJECT loader.cc)
gloo_rocm_configure_target(gloo_rocm_hip_loader)
if(BUILD_SHARED_LIBS)
  set(soname "libgloo_rocm_hip.so.${GLOO_ROCM_SOVERSION}")
  target_compile_definitions(gloo_rocm_hip_loader PRIVATE GLOO_ROCM_HIP_LIBRARY="${soname}")
  target_link_libraries(gloo_rocm_hip_loader PRIVATE ${CMAKE_DL_LIBS})
endif()

if(NOT GLOO_ROCM_HAS_GPU)
  return()
endif()

# The GPU library. Only kernels.hip has device code; the host compiler builds the rest.
add_library(gloo_rocm_hip architecture.cc backend.cc lanes.cc pool.cc sharing.cc staging.cc)
gloo_rocm_configure_target(gloo_rocm_hip)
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
