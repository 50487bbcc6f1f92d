# The launcher tests start data_parallel too.
foreach(example IN ITEMS data_parallel elastic)
  add_executable(${example} "${PROJECT_SOURCE_DIR}/examples/${example}.cc")
  gloo_rocm_configure_target(${example})
  target_link_libraries(${example} PRIVATE gloo_rocm::gloo_rocm)
endforeach()

if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME Example.DataParallel
           COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/data_parallel_test.py")
  add_test(NAME Example.Elastic
           COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/elastic_test.py")
  set_tests_properties(Example.DataParallel Example.Elastic PROPERTIES TIMEOUT 300
                       ENVIRONMENT "EXAMPLE=$<TARGET_FILE:data_parallel>;ELASTIC=$<TARGET_FILE:elastic>")
endif()

if(BUILD_RCCL_COMPAT)
  add_executable(allreduce_example "${PROJECT_SOURCE_DIR}/examples/allreduce.c")
  gloo_rocm_configure_target(allreduce_example)
  target_link_libraries(allreduce_example PRIVATE gloo_rocm::rccl)
  # If CXXFLAGS has a sanitizer, the program needs that sanitizer's runtime.
  set_target_properties(allreduce_example PROPERTIES LINKER_LANGUAGE CXX)
  if(NOT CMAKE_CROSSCOMPILING)
    add_test(NAME Example.Allreduce
             COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/allreduce_test.py")
    set_tests_properties(Example.Allreduce PROPERTIES TIMEOUT 300
                         ENVIRONMENT "EXAMPLE=$<TARGET_FILE:allreduce_example>")
  endif()
endif()
