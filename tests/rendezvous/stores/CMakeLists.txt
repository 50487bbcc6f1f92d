gloo_rocm_add_test(stores_test store_test.cc store_url_test.cc)
