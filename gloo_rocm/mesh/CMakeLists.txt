target_sources(gloo_rocm_objects PRIVATE
  announcement.cc council.cc election.cc liaison.cc lifelines.cc linking.cc porter.cc
  service_thread.cc survey.cc switchboard.cc)
