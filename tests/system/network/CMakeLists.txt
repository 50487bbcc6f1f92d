if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_executable(network_rank rank.cc)
gloo_rocm_configure_target(network_rank)
target_link_libraries(network_rank PRIVATE gloo_rocm::gloo_rocm)

# Its tests need a whole job, so network_test.py runs them.
add_executable(layout_test layout_test.cc)
gloo_rocm_configure_test(layout_test)
target_link_libraries(layout_test PRIVATE gloo_rocm_objects fake_gpu scenario reference
                                          GTest::gtest_main)

# One ctest for each test in the file, so that each is counted, and skipped, by itself.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS network_test.py)
file(STRINGS network_test.py definitions REGEX "def test_")
foreach(definition IN LISTS definitions)
  string(REGEX MATCH "test_([a-z0-9_]+)" method "${definition}")
  add_test(NAME network.${CMAKE_MATCH_1}
           COMMAND "${CMAKE_COMMAND}" -E env RANK_PROGRAM=$<TARGET_FILE:network_rank>
                   LAYOUT_PROGRAM=$<TARGET_FILE:layout_test>
                   HAS_TLS=$<BOOL:${GLOO_ROCM_HAS_TLS}> HAS_UV=$<BOOL:${GLOO_ROCM_HAS_UV}>
                   "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/network_test.py" -v
                   Network.${method})
  set_tests_properties(network.${CMAKE_MATCH_1} PROPERTIES LABELS network TIMEOUT 120
                       SKIP_REGULAR_EXPRESSION "\\.\\.\\. skipped")
endforeach()
