gloo_rocm_add_test(engine_test diagnosis_test.cc observation_test.cc shrink_test.cc
                   fork_test.cc messages_test.cc pending_buffers_test.cc rails_test.cc
                   split_test.cc tags_test.cc work_test.cc)
target_link_libraries(engine_test PRIVATE scenario reference)

# These count descriptors, threads and memory, which sanitizers have ideas of their own about.
gloo_rocm_add_test(scale_test scale_test.cc PROPERTIES LABELS large)
target_link_libraries(scale_test PRIVATE scenario reference)
