target_sources(gloo_rocm_objects PRIVATE shm/segment.cc shm/shm_links.cc tcp/tcp_links.cc)
