gloo_rocm_add_test(group_test job_test.cc)

# These count descriptors, threads and memory, which sanitizers have ideas of their own about.
gloo_rocm_add_test(scale_test scale_test.cc PROPERTIES LABELS large)
target_link_libraries(scale_test PRIVATE scenario reference)
