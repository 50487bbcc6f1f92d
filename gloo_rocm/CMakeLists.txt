add_subdirectory(hip)
add_subdirectory(reduce)

target_sources(gloo_rocm_objects PRIVATE
  arguments.cc communicator.cc names.cc settings.cc
  engine/call.cc engine/engine.cc engine/link_set.cc engine/mesh.cc engine/schedule.cc
  plan/algorithms.cc plan/broadcast.cc plan/ordered_allreduce.cc plan/pairwise_allreduce.cc
  plan/plan.cc plan/selection.cc)

add_library(gloo_rocm)
add_library(gloo_rocm::gloo_rocm ALIAS gloo_rocm)
gloo_rocm_configure_target(gloo_rocm)
target_include_directories(gloo_rocm PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(gloo_rocm PRIVATE $<BUILD_INTERFACE:gloo_rocm_objects>
                                        $<BUILD_INTERFACE:gloo_rocm_hip_loader>)
set_target_properties(gloo_rocm PROPERTIES VERSION ${PROJECT_VERSION}
                                           SOVERSION ${GLOO_ROCM_SOVERSION})
