gloo_rocm_add_test(group_test card_sharing_test.cc job_test.cc)

# These count descriptors, threads and memory, which a sanitizer would add to. They run alone,
# because ranks that spin take many times as long when they share their cores with other tests.
gloo_rocm_add_test(scale_test many_groups_test.cc scale_test.cc PROPERTIES LABELS large RUN_SERIAL ON)
target_link_libraries(scale_test PRIVATE scenario reference)
