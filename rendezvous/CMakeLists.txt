target_sources(gloo_rocm_objects PRIVATE file_store.cc launcher.cc store_url.cc tcp_store.cc
                                         tcp_store_server.cc)
target_sources(gloo_rocm_objects PRIVATE doorway.cc failure.cc member.cc roster.cc)
