target_sources(gloo_rocm_objects PRIVATE settings.cc)
