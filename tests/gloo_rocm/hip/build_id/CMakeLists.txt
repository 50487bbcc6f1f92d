# A GPU library on the fake runtime, and beside it programs that each stand for a core: the real
# loader, compiled as in this build or as in another build.
add_library(fake_gpu_library MODULE)
target_link_libraries(fake_gpu_library PRIVATE fake_gpu)
gloo_rocm_configure_target(fake_gpu_library)
gloo_rocm_export_only(fake_gpu_library gloo_rocm_device_backend)
set_target_properties(fake_gpu_library PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

foreach(core same_build other_headers debug_containers)
  add_executable(core_${core} core.cc "${hip}/loader.cc")
  gloo_rocm_configure_target(core_${core})
  target_compile_options(core_${core} PRIVATE -O0)
  target_compile_definitions(core_${core} PRIVATE
                             GLOO_ROCM_HIP_LIBRARY="$<TARGET_FILE_NAME:fake_gpu_library>")
  target_link_libraries(core_${core} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(core_${core} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  add_dependencies(core_${core} fake_gpu_library)
  add_dependencies(fake_gpu_test core_${core})  # For builds that name their test programs.
endforeach()
target_link_libraries(core_same_build PRIVATE gloo_rocm_header_hash)
target_compile_definitions(core_other_headers PRIVATE GLOO_ROCM_HEADER_HASH="other")
target_link_libraries(core_debug_containers PRIVATE gloo_rocm_header_hash)
target_compile_definitions(core_debug_containers PRIVATE _GLIBCXX_DEBUG)

add_test(NAME BuildId
         COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/build_id_test.py")
set_tests_properties(BuildId PROPERTIES TIMEOUT 120 DISABLED ${CMAKE_CROSSCOMPILING}
  ENVIRONMENT "GPU_LIBRARY=$<TARGET_FILE:fake_gpu_library>;CMAKE=${CMAKE_COMMAND};\
CMAKE_GENERATOR=${CMAKE_GENERATOR}")
