# The source of the Gloo peer, unchanged, on the compatibility library.
add_executable(peer-compat ../peers/gloo.cc)
gloo_rocm_configure_target(peer-compat)
target_link_libraries(peer-compat PRIVATE gloo_rocm_bench_harness gloo_rocm::compat)
set_target_properties(peer-compat PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${gloo_rocm_BINARY_DIR}"
                                             EXPORT_COMPILE_COMMANDS OFF)
add_dependencies(peers peer-compat)
