set(sources deadline.cc descriptor.cc endpoint.cc hash.cc host.cc interfaces.cc log.cc parse.cc
            process_marker.cc remote_error.cc socket.cc thread.cc trace.cc)
target_sources(gloo_rocm_objects PRIVATE ${sources})

# The benchmark compiles some of these files again. To avoid duplicate symbols, the linker must be
# able to take each of the other files from a static library by itself.
if(BUILD_BENCHMARK AND NOT BUILD_SHARED_LIBS)
  set_source_files_properties(${sources} TARGET_DIRECTORY gloo_rocm_objects
                              PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
