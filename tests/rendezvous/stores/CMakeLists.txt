gloo_rocm_add_test(stores_test store_test.cc store_url_test.cc tcp_store_test.cc
                               torch_store_test.cc)
if(GLOO_ROCM_HAS_REDIS)
  target_sources(stores_test PRIVATE redis_store_test.cc)
endif()

# The example, for torchrun to start.
add_executable(torchrun_worker "${PROJECT_SOURCE_DIR}/examples/train_step.cc")
gloo_rocm_configure_target(torchrun_worker)
target_link_libraries(torchrun_worker PRIVATE gloo_rocm)
add_dependencies(stores_test torchrun_worker)
target_compile_definitions(stores_test PRIVATE WORKER="$<TARGET_FILE:torchrun_worker>")
