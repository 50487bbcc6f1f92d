target_sources(gloo_rocm_objects PRIVATE card_sharing.cc connections.cc job.cc
                                         link_set.cc link_setup.cc)
