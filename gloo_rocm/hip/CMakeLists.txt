# Finds the GPU library at run time, so the core is the same with and without a GPU build.
add_library(gloo_rocm_hip_loader OBJECT loader.cc)
gloo_rocm_configure_target(gloo_rocm_hip_loader)
if(BUILD_SHARED_LIBS)
  set(soname "libgloo_rocm_hip.so.${PROJECT_VERSION_MAJOR}")
  target_compile_definitions(gloo_rocm_hip_loader PRIVATE GLOO_ROCM_HIP_LIBRARY="${soname}")
  target_link_libraries(gloo_rocm_hip_loader PRIVATE ${CMAKE_DL_LIBS})
endif()
