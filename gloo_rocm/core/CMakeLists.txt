target_sources(gloo_rocm_objects PRIVATE call_header.cc lineage.cc pending_buffers.cc rank_map.cc settings.cc)
