target_sources(gloo_rocm_objects PRIVATE
  launcher.cc lowering.cc message_pairs.cc message_proxy.cc neighbourhood.cc queue_inbox.cc
  queue_planner.cc queue_setup.cc stream_queue.cc window_trial.cc)
