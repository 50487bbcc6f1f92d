gloo_rocm_add_test(status_test findings_test.cc statistics_test.cc status_test.cc stragglers_test.cc)
