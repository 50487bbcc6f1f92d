target_sources(gloo_rocm_objects PRIVATE
  factory.cc socket_links.cc fabric/card_choice.cc fabric/fabric.cc shm/arena_writer.cc
  shm/segment.cc shm/shm.cc shm/shm_links.cc tcp/tcp.cc)

# Only libfabric's headers are used. The library is loaded at run time.
if(GLOO_ROCM_HAS_FABRIC)
  target_sources(gloo_rocm_objects PRIVATE
    fabric/buffers.cc fabric/cards.cc fabric/endpoint.cc fabric/fabric_links.cc
    fabric/fabric_setup.cc fabric/library.cc fabric/shared_endpoint.cc fabric/stream.cc
    fabric/transfers.cc)
  cmake_path(REPLACE_FILENAME Libfabric_LIBRARY libfabric.so.1 OUTPUT_VARIABLE file)
  target_compile_definitions(gloo_rocm_objects PRIVATE GLOO_ROCM_LIBFABRIC_FILE="${file}")
  target_include_directories(gloo_rocm_objects SYSTEM PUBLIC "${Libfabric_INCLUDE_DIR}")
  target_link_libraries(gloo_rocm_objects PUBLIC ${CMAKE_DL_LIBS})
endif()

gloo_rocm_use_feature(TLS OpenSSL::SSL OpenSSL::Crypto)
if(GLOO_ROCM_HAS_TLS)
  target_sources(gloo_rocm_objects PRIVATE tls/certificates.cc tls/client.cc tls/renewal.cc
                                           tls/tls.cc)
endif()

gloo_rocm_use_feature(UV gloo_rocm_uv)
if(GLOO_ROCM_HAS_UV)
  target_sources(gloo_rocm_objects PRIVATE uv/uv.cc)
endif()
