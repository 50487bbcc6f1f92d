# The launcher tests start this program too.
add_executable(data_parallel "${PROJECT_SOURCE_DIR}/examples/data_parallel.cc")
gloo_rocm_configure_target(data_parallel)
target_link_libraries(data_parallel PRIVATE gloo_rocm::gloo_rocm)

if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME Example.DataParallel
           COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/data_parallel_test.py")
  set_tests_properties(Example.DataParallel PROPERTIES TIMEOUT 300
                       ENVIRONMENT "EXAMPLE=$<TARGET_FILE:data_parallel>")
endif()
