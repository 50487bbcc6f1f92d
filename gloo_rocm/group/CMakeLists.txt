target_sources(gloo_rocm_objects PRIVATE connections.cc link_set.cc rank_map.cc)
