target_sources(gloo_rocm_objects PRIVATE
  collectives.cc completion.cc engine.cc host_workspace.cc multi_tensor.cc path_negotiation.cc
  planner.cc progress_thread.cc rail.cc tagged_collectives.cc)
