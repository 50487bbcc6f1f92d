gloo_rocm_add_test(support_test host_test.cc parse_test.cc socket_test.cc)
