# The MPI library. It is the only one that needs MPI, so a distribution can ship the rest without.
add_library(gloo_rocm_mpi from_mpi.cc)
add_library(gloo_rocm::mpi ALIAS gloo_rocm_mpi)
gloo_rocm_configure_target(gloo_rocm_mpi)
target_link_libraries(gloo_rocm_mpi PUBLIC gloo_rocm MPI::MPI_CXX)
set_target_properties(gloo_rocm_mpi PROPERTIES EXPORT_NAME mpi VERSION ${PROJECT_VERSION}
                                               SOVERSION ${GLOO_ROCM_SOVERSION})
# The errors' type information is exported so that all libraries agree on one copy of it.
gloo_rocm_export_only(gloo_rocm_mpi _ZN9gloo_rocm8from_mpi* _ZT[ISV]N9gloo_rocm*Error*
                      _ZT[ISV]N9gloo_rocm15InvalidArgumentE)

if(BUILD_SHARED_LIBS)
  target_link_libraries(gloo_rocm_mpi PRIVATE gloo_rocm_hidden)
  target_link_options(gloo_rocm_mpi PRIVATE LINKER:--as-needed)
endif()
