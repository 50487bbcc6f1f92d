# The programs that scripts/compare launches to measure start-up and idleness.
add_executable(gloo-rocm-startup startup.cc)
target_link_libraries(gloo-rocm-startup PRIVATE gloo_rocm::gloo_rocm)
add_executable(gloo-rocm-startup-empty empty.cc)
add_executable(gloo-rocm-idle idle.cc)
target_link_libraries(gloo-rocm-idle PRIVATE gloo_rocm::gloo_rocm)

foreach(program gloo-rocm-startup gloo-rocm-startup-empty gloo-rocm-idle)
  gloo_rocm_configure_target(${program})
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${gloo_rocm_BINARY_DIR}")
endforeach()
