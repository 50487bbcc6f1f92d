if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_executable(network_rank rank.cc)
add_executable(recovering_rank recovering_rank.cc)
foreach(program IN ITEMS network_rank recovering_rank)
  gloo_rocm_configure_target(${program})
  target_link_libraries(${program} PRIVATE gloo_rocm::gloo_rocm)
endforeach()

# Its tests need a whole job, so network_test.py runs them.
add_executable(layout_test layout_test.cc)
gloo_rocm_configure_test(layout_test)
target_link_libraries(layout_test PRIVATE gloo_rocm_objects fake_gpu scenario reference
                                          GTest::gtest_main)

# Without the benchmark, BENCH is empty and the tests that need it are skipped.
if(BUILD_BENCHMARK)
  set(bench $<TARGET_FILE:gloo-rocm-bench>)
endif()

# One ctest for each test in these files, so that each is counted, and skipped, by itself.
file(GLOB scripts CONFIGURE_DEPENDS *_test.py)
foreach(script IN LISTS scripts)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${script}")
  file(STRINGS "${script}" definitions REGEX "^class |def test_")
  foreach(definition IN LISTS definitions)
    if(definition MATCHES "^class ([A-Za-z0-9]+)")
      set(class ${CMAKE_MATCH_1})
      continue()
    endif()
    string(REGEX MATCH "test_([a-z0-9_]+)" method "${definition}")
    set(name network.${CMAKE_MATCH_1})
    add_test(NAME ${name}
             COMMAND "${CMAKE_COMMAND}" -E env RANK_PROGRAM=$<TARGET_FILE:network_rank>
                     RECOVERING_PROGRAM=$<TARGET_FILE:recovering_rank>
                     LAYOUT_PROGRAM=$<TARGET_FILE:layout_test> BENCH=${bench}
                     HAS_TLS=$<BOOL:${GLOO_ROCM_HAS_TLS}> HAS_UV=$<BOOL:${GLOO_ROCM_HAS_UV}>
                     HAS_FABRIC=$<BOOL:${GLOO_ROCM_HAS_FABRIC}>
                     "${Python3_EXECUTABLE}" -B "${script}" -v ${class}.${method})
    set_tests_properties(${name} PROPERTIES LABELS network TIMEOUT 120
                         SKIP_REGULAR_EXPRESSION "\\.\\.\\. skipped")
    # These compare the speeds of hosts, which share the cores with any other test.
    if(class STREQUAL "Links")
      set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
    endif()
  endforeach()
endforeach()
