gloo_rocm_add_test(rendezvous_test application_test.cc assembly_test.cc doorway_test.cc
                                   launcher_test.cc strangers_test.cc)
if(GLOO_ROCM_HAS_TLS)
  target_sources(rendezvous_test PRIVATE seal_test.cc)
endif()
add_subdirectory(stores)
