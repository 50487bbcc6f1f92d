gloo_rocm_add_test(rendezvous_test bootstrap_test.cc cores_test.cc group_address_test.cc jobs_test.cc
                                   key_file_test.cc launcher_test.cc unauthorized_test.cc)
add_subdirectory(stores)
