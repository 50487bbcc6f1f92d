# A stub for each of Gloo's headers that the layer lacks. Without the stub, the compiler would go on
# to the header of an installed Gloo, and the program would mix the two libraries.

# gloo_rocm_add_stubs(<advice> <folder> <name>...): writes <folder>/<name>.h for each name.
function(gloo_rocm_add_stubs advice folder)
  foreach(name IN LISTS ARGN)
    set(header ${folder}/${name}.h)
    if(EXISTS "${PROJECT_SOURCE_DIR}/compat/include/${header}")
      message(FATAL_ERROR "${header} exists. Remove it from cmake/HeaderStubs.cmake.")
    endif()
    file(WRITE "${GLOO_ROCM_STUBS}/${header}" "#error \"gloo_rocm has no <${header}>. ${advice}\"\n")
  endforeach()
endfunction()

set(GLOO_ROCM_STUBS "${PROJECT_BINARY_DIR}/compat/stubs")
file(REMOVE_RECURSE "${GLOO_ROCM_STUBS}")
file(MAKE_DIRECTORY "${GLOO_ROCM_STUBS}/gloo")
if(NOT GLOO_ROCM_HEADER_STUBS)
  return()
endif()
target_include_directories(gloo_rocm_compat PUBLIC $<BUILD_INTERFACE:${GLOO_ROCM_STUBS}>)

set(advice "See 'What is missing' in its docs/from-gloo.md.")
gloo_rocm_add_stubs("${advice}" gloo pairwise_exchange hip_collectives_device hip_collectives_host
                    hip_collectives_native hip_collectives_nccl hip_private)
gloo_rocm_add_stubs("${advice}" gloo/common memory utils win)
gloo_rocm_add_stubs("${advice}" gloo/nccl nccl)

gloo_rocm_add_stubs("It has only the Hip classes. Include this header only if GLOO_USE_CUDA is 1."
  gloo cuda cuda_allreduce_bcube cuda_allreduce_halving_doubling
  cuda_allreduce_halving_doubling_pipelined cuda_allreduce_local cuda_allreduce_ring
  cuda_allreduce_ring_chunked cuda_broadcast_one_to_all cuda_collectives_device
  cuda_collectives_host cuda_collectives_native cuda_collectives_nccl cuda_private cuda_workspace)

set(advice "Its transports are private. Use CreateDevice and rendezvous::Context instead.")
gloo_rocm_add_stubs("${advice}" gloo/transport address)
gloo_rocm_add_stubs("${advice}" gloo/transport/ibverbs address buffer context memory_region pair
                    remote_key unbound_buffer)
gloo_rocm_add_stubs("${advice}" gloo/transport/tcp address buffer context debug_data debug_logger
                    error helpers listener loop pair socket unbound_buffer)
gloo_rocm_add_stubs("${advice}" gloo/transport/tcp/tls context dynamic_library openssl pair)
gloo_rocm_add_stubs("${advice}" gloo/transport/uv address common context libuv pair unbound_buffer)
