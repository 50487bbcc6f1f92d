# A peer is built for this machine's own instruction set where that is possible, to run at its best.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-march=native GLOO_ROCM_HAS_MARCH_NATIVE)

# gloo_rocm_add_peer(<name> <source> <libraries>...): the program peer-<name>.
function(gloo_rocm_add_peer name source)
  add_executable(peer-${name} ${source})
  gloo_rocm_configure_target(peer-${name})
  target_compile_options(peer-${name} PRIVATE
                         $<$<BOOL:${GLOO_ROCM_HAS_MARCH_NATIVE}>:-march=native>)
  target_link_libraries(peer-${name} PRIVATE gloo_rocm_bench_harness ${ARGN})
  set_target_properties(peer-${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY "${gloo_rocm_BINARY_DIR}")
  add_dependencies(peers peer-${name})
endfunction()

add_custom_target(peers)
gloo_rocm_add_peer(loop loop.cc)
gloo_rocm_add_peer(socket socket.cc)

if(USE_CUDA)
  add_executable(peer-kernel)
  gloo_rocm_add_kernels(peer-kernel kernel.cu)
  set_target_properties(peer-kernel PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${gloo_rocm_BINARY_DIR}")
  add_dependencies(peers peer-kernel)
endif()

find_package(Gloo QUIET)
if(Gloo_FOUND)
  gloo_rocm_add_peer(gloo gloo.cc gloo)
  gloo_rocm_add_peer(patterns-gloo gloo_patterns.cc gloo)
else()
  message(STATUS "Leaving out the Gloo peer: Gloo was not found (Debian: libgloo-dev)")
endif()

if(GLOO_ROCM_HAS_MPI)
  gloo_rocm_add_peer(mpi mpi.cc MPI::MPI_CXX)
else()
  message(STATUS "Leaving out the MPI peer: MPI was not found (Debian: libopenmpi-dev)")
endif()

# The sources of the Gloo peers, unchanged, on the compatibility library.
if(BUILD_GLOO_COMPAT)
  gloo_rocm_add_peer(compat gloo.cc gloo_rocm::compat)
  gloo_rocm_add_peer(patterns-compat gloo_patterns.cc gloo_rocm::compat)
  set_target_properties(peer-compat peer-patterns-compat PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
