target_sources(gloo_rocm_objects PRIVATE line.cc mailbox.cc matcher.cc)
