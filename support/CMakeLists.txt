target_sources(gloo_rocm_objects PRIVATE cgroup.cc deadline.cc descriptor.cc endpoint.cc host.cc
                                         interfaces.cc parse.cc socket.cc wire.cc)
