gloo_rocm_add_test(rendezvous_test settings_test.cc store_test.cc)
