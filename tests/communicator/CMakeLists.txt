gloo_rocm_add_test_library(scenario play.cc scenario.cc script.cc)

gloo_rocm_add_test(communicator_test
  arguments_test.cc collectives_test.cc failure_test.cc start_test.cc)
target_link_libraries(communicator_test PRIVATE scenario reference)

gloo_rocm_add_test(settings_test settings_test.cc)

# They run one at a time, so their cost has them start first.
gloo_rocm_add_test(large_test large_test.cc PROPERTIES LABELS large RESOURCE_LOCK memory COST 100)
