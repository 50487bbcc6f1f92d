gloo_rocm_add_test(stores_test store_test.cc store_url_test.cc tcp_store_test.cc
                               torch_store_test.cc)
if(GLOO_ROCM_HAS_REDIS)
  target_sources(stores_test PRIVATE redis_store_test.cc)
endif()
if(GLOO_ROCM_HAS_REDIS AND GLOO_ROCM_HAS_TLS)
  target_sources(stores_test PRIVATE redis_tls_test.cc)
endif()

# The example, for torchrun to start.
add_dependencies(stores_test data_parallel)
target_compile_definitions(stores_test PRIVATE WORKER="$<TARGET_FILE:data_parallel>")
