target_sources(gloo_rocm_objects PRIVATE connections.cc job.cc link_set.cc link_setup.cc)
