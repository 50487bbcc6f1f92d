target_sources(gloo_rocm_objects PRIVATE call_header.cc pending_buffers.cc settings.cc)
