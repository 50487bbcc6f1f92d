if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_executable(chaos_rank batch.cc rank.cc)
gloo_rocm_configure_target(chaos_rank)
target_link_libraries(chaos_rank PRIVATE gloo_rocm_objects fake_gpu)

set(transports auto tcp)
if(GLOO_ROCM_HAS_TLS)
  list(APPEND transports tls)
endif()
if(GLOO_ROCM_HAS_UV)
  list(APPEND transports uv)
endif()
if(GLOO_ROCM_HAS_FABRIC)
  list(APPEND transports fabric)
endif()
add_test(NAME network.chaos
         COMMAND "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/chaos.py"
                 $<TARGET_FILE:chaos_rank> --faults 12 --parallel 6 --transports ${transports})
set_tests_properties(network.chaos PROPERTIES LABELS network TIMEOUT 120 SKIP_RETURN_CODE 77
                     RUN_SERIAL ON)

add_test(NAME network.false_death
         COMMAND "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/false_death_test.py" -v)
set_tests_properties(network.false_death PROPERTIES LABELS network TIMEOUT 120
                     ENVIRONMENT CHAOS_RANK=$<TARGET_FILE:chaos_rank>
                     SKIP_REGULAR_EXPRESSION "\\.\\.\\. skipped")
