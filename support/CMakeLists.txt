target_sources(gloo_rocm_objects PRIVATE deadline.cc descriptor.cc endpoint.cc socket.cc wire.cc)
