target_sources(gloo_rocm_objects PRIVATE
  callback_thread.cc collectives.cc completion.cc driver.cc engine.cc planner.cc
  progress_thread.cc rail.cc schedule.cc scratch_pool.cc side_rail.cc path_negotiation.cc
  tagged_collectives.cc tasks.cc)
