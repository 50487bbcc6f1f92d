gloo_rocm_add_test(core_test settings_test.cc tracing_test.cc)
