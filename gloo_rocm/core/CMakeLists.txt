target_sources(gloo_rocm_objects PRIVATE call_header.cc settings.cc)
