# For those who work on rccl/, so it is not installed.
add_executable(gloo-rocm-rccl-overhead overhead.cc)
gloo_rocm_configure_target(gloo-rocm-rccl-overhead)
target_link_libraries(gloo-rocm-rccl-overhead PRIVATE gloo_rocm::rccl gloo_rocm::gloo_rocm)
set_target_properties(gloo-rocm-rccl-overhead PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY "${gloo_rocm_BINARY_DIR}")
