add_subdirectory(hip)
add_subdirectory(reduce)

target_sources(gloo_rocm_objects PRIVATE
  arguments.cc calls.cc communicator.cc exit_duty.cc log.cc names.cc rank.cc settings.cc shrink.cc
  split.cc work.cc
  engine/callback_thread.cc engine/collectives.cc engine/completion.cc engine/driver.cc
  engine/engine.cc engine/pending_buffers.cc engine/planner.cc engine/progress_thread.cc
  engine/rail.cc engine/schedule.cc engine/scratch_pool.cc engine/side_rail.cc
  engine/staging_vote.cc engine/tagged_collectives.cc engine/tasks.cc
  mesh/announcement.cc mesh/call.cc mesh/council.cc mesh/directory.cc mesh/election.cc
  mesh/inquiry.cc mesh/journal.cc mesh/liaison.cc mesh/lifelines.cc mesh/link_set.cc mesh/linking.cc
  mesh/mesh.cc mesh/porter.cc mesh/service_thread.cc mesh/survey.cc mesh/switchboard.cc
  messages/line.cc messages/mailbox.cc messages/matcher.cc
  plan/algorithms.cc plan/all_to_all.cc plan/allgather.cc plan/allreduce_hierarchical.cc
  plan/allreduce_ordered.cc plan/allreduce_pairwise.cc plan/broadcast.cc plan/gather_scatter.cc
  plan/hosts.cc plan/levels.cc plan/local.cc plan/multilevel.cc plan/patterns.cc plan/plan.cc
  plan/receipts.cc plan/reduce.cc plan/reduce_scatter.cc plan/selection.cc plan/tuning.cc)

add_library(gloo_rocm)
add_library(gloo_rocm::gloo_rocm ALIAS gloo_rocm)
gloo_rocm_configure_target(gloo_rocm)
target_include_directories(gloo_rocm PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(gloo_rocm PRIVATE $<BUILD_INTERFACE:gloo_rocm_objects>
                                        $<BUILD_INTERFACE:gloo_rocm_hip_loader>)
set_target_properties(gloo_rocm PROPERTIES VERSION ${PROJECT_VERSION}
                                           SOVERSION ${GLOO_ROCM_SOVERSION})
