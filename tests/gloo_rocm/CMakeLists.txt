gloo_rocm_add_test_library(scenario oracle.cc run_scenarios.cc scenario.cc)

gloo_rocm_add_test(communicator_test
  arguments_test.cc collectives_test.cc fork_test.cc group_id_test.cc grow_test.cc scaled_test.cc
  shared_port_test.cc sized_options_test.cc split_test.cc start_test.cc tools_test.cc)
target_link_libraries(communicator_test PRIVATE scenario reference)

# They run one at a time, so their cost has them start first.
gloo_rocm_add_test(large_test large_test.cc PROPERTIES LABELS large RESOURCE_LOCK memory COST 100)

foreach(folder plan reduce core fault status group p2p engine hip)
  add_subdirectory(${folder})
endforeach()
if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(mpi)
  set(own_mpi "${own_mpi}" PARENT_SCOPE)
endif()
