target_sources(gloo_rocm_objects PRIVATE
  algorithms.cc all_to_all.cc allgather.cc allreduce_hierarchical.cc allreduce_ordered.cc
  allreduce_pairwise.cc broadcast.cc gather_scatter.cc hosts.cc levels.cc local.cc multilevel.cc
  patterns.cc plan.cc acks.cc reduce.cc reduce_scatter.cc selection.cc tuning.cc)
