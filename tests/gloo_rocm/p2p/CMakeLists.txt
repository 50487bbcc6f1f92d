gloo_rocm_add_test(p2p_test leaving_test.cc limits_test.cc lone_failures_test.cc matcher_test.cc
                            message_options_test.cc messages_test.cc)
target_link_libraries(p2p_test PRIVATE scenario reference)
