target_sources(gloo_rocm_objects PRIVATE diagnosis.cc flight_recorder.cc)
