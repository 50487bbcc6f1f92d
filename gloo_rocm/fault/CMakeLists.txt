target_sources(gloo_rocm_objects PRIVATE
  absences.cc agreement.cc agreement_driver.cc agreements.cc death_reports.cc detector.cc
  diagnosis.cc flight_recorder.cc leader.cc monitor.cc notice.cc paxos.cc propagation.cc
  queries.cc roll_call.cc)
