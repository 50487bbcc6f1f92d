gloo_rocm_add_test(rendezvous_test assembly_test.cc doorway_test.cc launcher_test.cc)
add_subdirectory(stores)
