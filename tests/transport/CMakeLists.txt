gloo_rocm_add_test(transport_test arena_writer_test.cc card_choice_test.cc links_test.cc)
target_link_libraries(transport_test PRIVATE reference)
if(GLOO_ROCM_HAS_TLS)
  target_sources(transport_test PRIVATE credentials_test.cc renewal_test.cc tls_test.cc)
else()
  add_test(NAME Tls.IsNotBuiltIn COMMAND "${CMAKE_COMMAND}" -E echo "Skipped: no OpenSSL")
  set_tests_properties(Tls.IsNotBuiltIn PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endif()

if(GLOO_ROCM_HAS_FABRIC)
  target_sources(transport_test PRIVATE fabric_test.cc)
else()
  add_test(NAME Fabric.IsNotBuiltIn COMMAND "${CMAKE_COMMAND}" -E echo "Skipped: no libfabric")
  set_tests_properties(Fabric.IsNotBuiltIn PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endif()

# A program of its own, since it replaces functions of the C library.
gloo_rocm_add_test(faulty_network_test faulty_network.cc faulty_network_test.cc)
target_link_libraries(faulty_network_test PRIVATE ${CMAKE_DL_LIBS})
