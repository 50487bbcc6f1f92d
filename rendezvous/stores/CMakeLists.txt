target_sources(gloo_rocm_objects PRIVATE file_store.cc store_url.cc tcp_store.cc tcp_store_server.cc)
