gloo_rocm_add_test(control_test addresses_test.cc connection_test.cc connector_test.cc hmac_test.cc
                                listener_test.cc peer_info_test.cc rpc_test.cc)
