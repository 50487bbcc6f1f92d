gloo_rocm_add_test(system_test suspension_test.cc)

add_subdirectory(chaos)
add_subdirectory(network)
if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(launchers)
endif()
