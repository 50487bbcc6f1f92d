target_sources(gloo_rocm_objects PRIVATE client.cc counters.cc findings.cc protocol.cc server.cc
                                         stragglers.cc survey.cc wait_times.cc)
