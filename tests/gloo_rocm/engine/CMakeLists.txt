gloo_rocm_add_test(engine_test completion_queue_test.cc message_waits_test.cc
                    pending_buffers_test.cc queue_inbox_test.cc rails_test.cc tags_test.cc work_test.cc)
target_link_libraries(engine_test PRIVATE scenario reference)
