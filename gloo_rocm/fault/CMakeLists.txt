target_sources(gloo_rocm_objects PRIVATE agreement.cc detector.cc diagnosis.cc flight_recorder.cc
                                         monitor.cc paxos.cc propagation.cc)
