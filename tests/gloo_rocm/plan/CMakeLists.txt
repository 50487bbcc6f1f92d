gloo_rocm_add_test_library(checker checker.cc contract.cc cost_model.cc cost_table.cc expressions.cc
                           groups.cc rules.cc trial.cc)
target_compile_options(checker PRIVATE $<$<CONFIG:Release>:-O2>)

# The names of the long sweeps start with EveryAlgorithm, so that slow builds can leave them out.
gloo_rocm_add_test(plan_test accuracy_test.cc algorithms_test.cc checker_test.cc cost_model_test.cc
                   selection_test.cc tiling_test.cc traffic_test.cc tuning_test.cc)
target_link_libraries(plan_test PRIVATE checker)
target_compile_definitions(plan_test PRIVATE
  GLOO_ROCM_ALGORITHMS_PAGE="${gloo_rocm_SOURCE_DIR}/docs/algorithms.md")

add_executable(print_costs print_costs.cc)
gloo_rocm_configure_target(print_costs)
target_link_libraries(print_costs PRIVATE checker gloo_rocm_objects gloo_rocm_hip_loader)
