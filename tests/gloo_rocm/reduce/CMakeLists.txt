gloo_rocm_add_test_library(kernel_suite kernel_suite.cc)

gloo_rocm_add_test(reduce_test conversion_test.cc cpu_test.cc rules_test.cc)
target_link_libraries(reduce_test PRIVATE kernel_suite reference)
