target_sources(gloo_rocm_objects PRIVATE factory.cc socket_links.cc shm/arena_writer.cc
                                         shm/segment.cc shm/shm.cc shm/shm_links.cc tcp/tcp.cc)

gloo_rocm_use_feature(TLS OpenSSL::SSL OpenSSL::Crypto)
if(GLOO_ROCM_HAS_TLS)
  target_sources(gloo_rocm_objects PRIVATE tls/certificates.cc tls/client.cc tls/renewal.cc
                                           tls/tls.cc)
endif()

gloo_rocm_use_feature(UV gloo_rocm_uv)
if(GLOO_ROCM_HAS_UV)
  target_sources(gloo_rocm_objects PRIVATE uv/uv.cc)
endif()
