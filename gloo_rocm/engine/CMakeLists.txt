target_sources(gloo_rocm_objects PRIVATE
  call_timer.cc collectives.cc completion.cc ended_calls.cc engine.cc host_workspace.cc kernel_task.cc
  message_waits.cc multi_tensor.cc path_negotiation.cc planner.cc progress_thread.cc proxy.cc
  queue_monitor.cc rail.cc schedule.cc stall_timer.cc tag_proposal.cc tagged_collectives.cc)
