target_sources(gloo_rocm_objects PRIVATE file_store.cc remote_store.cc store.cc store_url.cc
                                         tcp_store.cc torch_store.cc)

gloo_rocm_use_feature(REDIS gloo_rocm_hiredis)
if(GLOO_ROCM_HAS_REDIS)
  target_sources(gloo_rocm_objects PRIVATE redis_store.cc)
endif()
