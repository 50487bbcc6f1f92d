set(hip "${PROJECT_SOURCE_DIR}/gloo_rocm/hip")

# The GPU library's host code and the loader, built against the fake runtime.
gloo_rocm_add_test_library(fake_gpu fake/fake_graphs.cc
  fake/fake_kernels.cc fake/fake_memory.cc fake/fake_plan_kernel.cc fake/fake_runtime.cc
  fake/fake_streams.cc "${hip}/architecture.cc" "${hip}/backend.cc" "${hip}/device_pool.cc"
  "${hip}/hip_queue.cc" "${hip}/loader.cc" "${hip}/peer_memory.cc" "${hip}/window.cc")
target_link_libraries(fake_gpu PRIVATE gloo_rocm_header_hash)
target_include_directories(fake_gpu BEFORE PUBLIC fake)
target_compile_definitions(fake_gpu PRIVATE GLOO_ROCM_HIP_LINKED
                           GLOO_ROCM_TARGETS="gfx90a,gfx942,gfx1030,gfx1201")

set(on_any_gpu callers_stream_test.cc device_queue_test.cc device_test.cc lane_stream_test.cc
  enqueue_batch_test.cc enqueue_failure_test.cc enqueue_message_test.cc enqueue_program_test.cc
  enqueue_scaled_test.cc enqueue_status_test.cc enqueue_stream_test.cc enqueue_untagged_test.cc
  enqueue_values_test.cc late_rank.cc gpu_rank.cc gpu_rings_test.cc gpu_tools_test.cc random_program.cc)

# gpu_rank.cc stands in for host_identity(), whose symbol depends on the standard library.
set(pretend_hosts LINKER:--wrap=_ZN9gloo_rocm13host_identityB5cxx11Ev
                  LINKER:--wrap=_ZN9gloo_rocm13host_identityEv)

gloo_rocm_add_test(fake_gpu_test OWN_LOADER ${on_any_gpu} fake_gpu_test.cc blocking_windows_test.cc
                   stuck_gpu_test.cc enqueue_machine_test.cc fake/fake_runtime_test.cc
                   TEST_PREFIX fake.)
target_link_options(fake_gpu_test PRIVATE ${pretend_hosts})
target_link_libraries(fake_gpu_test PRIVATE fake_gpu kernel_suite scenario reference)

gloo_rocm_add_test(no_gpu_test no_gpu_test.cc PROPERTIES LABELS gpu)
target_compile_definitions(no_gpu_test PRIVATE GLOO_ROCM_HAS_GPU=$<BOOL:${GLOO_ROCM_HAS_GPU}>)

add_subdirectory(build_id)

if(NOT GLOO_ROCM_HAS_GPU)
  return()
endif()

# Without a GPU these are skipped.
gloo_rocm_add_test(gpu_test ${on_any_gpu} enqueue_process_test.cc real_runtime_test.cc
                   PROPERTIES LABELS gpu RESOURCE_LOCK gpu)
target_link_options(gpu_test PRIVATE ${pretend_hosts})
gloo_rocm_add_kernels(gpu_test slow_copy.hip)
target_link_libraries(gpu_test PRIVATE gloo_rocm_hip_hidden kernel_suite scenario reference)

if(USE_ROCM)
  list(GET GLOO_ROCM_TARGETS 0 first)
  gloo_rocm_add_test(registration_test registration_test.cc PROPERTIES LABELS gpu)
  target_compile_definitions(registration_test PRIVATE GLOO_ROCM_FIRST_TARGET="${first}"
    "GLOO_ROCM_HAS_SPIRV=$<IN_LIST:amdgcnspirv,${GLOO_ROCM_TARGETS}>")
  target_link_libraries(registration_test PRIVATE gloo_rocm_hip_runtime)
  set_target_properties(registration_test PROPERTIES ENABLE_EXPORTS ON)
  add_subdirectory(amd_isa)
endif()
