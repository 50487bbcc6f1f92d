target_sources(gloo_rocm_objects PRIVATE algorithms.cc allreduce.cc broadcast_reduce.cc
               gather_scatter.cc hosts.cc multilevel.cc patterns.cc plan.cc selection.cc tuning.cc)
