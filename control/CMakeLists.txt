target_sources(gloo_rocm_objects PRIVATE
  connection.cc connector.cc event_loop.cc handshake.cc hmac.cc listen_config.cc peer_info.cc
  port.cc rpc.cc shared_port.cc)
