add_subdirectory(stores)
target_sources(gloo_rocm_objects PRIVATE
  bootstrap_node.cc bootstrap_peer.cc bootstrap_protocol.cc bootstrap_root.cc cores.cc
  group_address.cc group_id_rendezvous.cc group_id_server.cc job_id.cc job_key.cc launcher.cc
  newcomers.cc rendezvous.cc)
