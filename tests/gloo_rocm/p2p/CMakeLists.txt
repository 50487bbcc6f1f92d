gloo_rocm_add_test(p2p_test messages_test.cc)
target_link_libraries(p2p_test PRIVATE scenario reference)
