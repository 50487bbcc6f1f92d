gloo_rocm_add_test(rendezvous_test doorway_test.cc launcher_test.cc)
add_subdirectory(stores)
