# A peer is built for this machine's own instruction set where that is possible, to run at its best.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-march=native GLOO_ROCM_HAS_MARCH_NATIVE)

# gloo_rocm_add_peer(<name> <libraries>...): the program peer-<name>, from <name>.cc.
function(gloo_rocm_add_peer name)
  add_executable(peer-${name} ${name}.cc)
  gloo_rocm_configure_target(peer-${name})
  target_compile_options(peer-${name} PRIVATE
                         $<$<BOOL:${GLOO_ROCM_HAS_MARCH_NATIVE}>:-march=native>)
  target_link_libraries(peer-${name} PRIVATE gloo_rocm_bench_harness ${ARGN})
  set_target_properties(peer-${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY "${gloo_rocm_BINARY_DIR}")
  add_dependencies(peers peer-${name})
endfunction()

add_custom_target(peers)
gloo_rocm_add_peer(loop)
gloo_rocm_add_peer(socket)

if(USE_CUDA)
  add_executable(peer-kernel)
  gloo_rocm_add_kernels(peer-kernel kernel.cu)
  set_target_properties(peer-kernel PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${gloo_rocm_BINARY_DIR}")
  add_dependencies(peers peer-kernel)
endif()

find_package(Gloo QUIET)
if(Gloo_FOUND)
  gloo_rocm_add_peer(gloo gloo)
else()
  message(STATUS "Leaving out the Gloo peer: Gloo was not found (Debian: libgloo-dev)")
endif()

if(GLOO_ROCM_HAS_MPI)
  gloo_rocm_add_peer(mpi MPI::MPI_CXX)
else()
  message(STATUS "Leaving out the MPI peer: MPI was not found (Debian: libopenmpi-dev)")
endif()

# The source of the Gloo peer, unchanged, on the compatibility library.
if(BUILD_GLOO_COMPAT)
  add_executable(peer-compat gloo.cc)
  gloo_rocm_configure_target(peer-compat)
  target_link_libraries(peer-compat PRIVATE gloo_rocm_bench_harness gloo_rocm::compat)
  set_target_properties(peer-compat PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${gloo_rocm_BINARY_DIR}"
                                               EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(peers peer-compat)
endif()
