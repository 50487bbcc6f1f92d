target_sources(gloo_rocm_objects PRIVATE
  acks.cc algorithms.cc all_to_all.cc allgather.cc allreduce.cc broadcast.cc gather_scatter.cc
  hosts.cc multilevel.cc patterns.cc plan.cc reduce.cc reduce_scatter.cc selection.cc tuning.cc)
