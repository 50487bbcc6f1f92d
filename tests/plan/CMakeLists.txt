gloo_rocm_add_test_library(checker checker.cc)

gloo_rocm_add_test(plan_test plan_test.cc)
target_link_libraries(plan_test PRIVATE checker)
