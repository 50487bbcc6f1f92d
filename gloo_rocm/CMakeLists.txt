foreach(folder plan reduce core fault status group p2p stream engine hip)
  add_subdirectory(${folder})
endforeach()

target_sources(gloo_rocm_objects PRIVATE
  calls.cc communicator.cc enqueue.cc group_id.cc grow.cc join.cc larger_group.cc library.cc
  message_batch.cc shrink.cc split.cc start.cc submit.cc work.cc)

add_library(gloo_rocm)
add_library(gloo_rocm::gloo_rocm ALIAS gloo_rocm)
gloo_rocm_configure_target(gloo_rocm)
target_include_directories(gloo_rocm PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(gloo_rocm PRIVATE $<BUILD_INTERFACE:gloo_rocm_objects>
                                        $<BUILD_INTERFACE:gloo_rocm_hip_loader>)
set_target_properties(gloo_rocm PROPERTIES VERSION ${PROJECT_VERSION}
                                           SOVERSION ${GLOO_ROCM_SOVERSION})

# The shared library hides its support code. A client that uses some links this archive after the
# library, and the linker takes just the objects that are missing.
if(BUILD_SHARED_LIBS)
  add_library(gloo_rocm_hidden STATIC EXCLUDE_FROM_ALL)
  target_link_libraries(gloo_rocm_hidden PUBLIC gloo_rocm_objects)
endif()
