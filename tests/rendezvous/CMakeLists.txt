gloo_rocm_add_test(rendezvous_test launcher_test.cc)
add_subdirectory(stores)
