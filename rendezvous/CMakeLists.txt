add_subdirectory(stores)
target_sources(gloo_rocm_objects PRIVATE doorway.cc failure.cc launcher.cc member.cc roster.cc)
