target_sources(gloo_rocm_objects PRIVATE channel.cc matcher.cc point_to_point.cc stagers.cc)
