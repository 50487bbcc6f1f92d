gloo_rocm_add_test(support_test clock_test.cc descriptor_test.cc hash_test.cc host_test.cc
                                log_test.cc parse_test.cc socket_test.cc trace_test.cc)
