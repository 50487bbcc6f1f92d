gloo_rocm_add_test(fault_test diagnosis_test.cc failure_test.cc shrink_test.cc)
target_link_libraries(fault_test PRIVATE scenario reference)

gloo_rocm_add_test_library(simulation simulation.cc)
gloo_rocm_add_test(simulation_test simulation_test.cc)
target_link_libraries(simulation_test PRIVATE simulation)
