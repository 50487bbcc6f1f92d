# The two programs that startup.py launches.
add_executable(gloo-rocm-startup startup.cc)
target_link_libraries(gloo-rocm-startup PRIVATE gloo_rocm::gloo_rocm)
add_executable(gloo-rocm-startup-empty empty.cc)

foreach(program gloo-rocm-startup gloo-rocm-startup-empty)
  gloo_rocm_configure_target(${program})
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${gloo_rocm_BINARY_DIR}")
endforeach()
