# The MPI library. It is the only one that needs MPI, so a distribution can ship the rest without.
add_library(gloo_rocm_mpi calls.cc channel.cc from_mpi.cc mpi_store.cc)
add_library(gloo_rocm::mpi ALIAS gloo_rocm_mpi)
gloo_rocm_configure_target(gloo_rocm_mpi)
target_link_libraries(gloo_rocm_mpi PUBLIC gloo_rocm MPI::MPI_CXX)
set_target_properties(gloo_rocm_mpi PROPERTIES EXPORT_NAME mpi VERSION ${PROJECT_VERSION}
                                               SOVERSION ${GLOO_ROCM_SOVERSION})
# The errors' type information is exported so that all libraries agree on one copy of it.
gloo_rocm_export_only(gloo_rocm_mpi _ZN9gloo_rocm8from_mpi* _ZT[ISV]N9gloo_rocm*Error*
                      _ZT[ISV]N9gloo_rocm15InvalidArgumentE)

if(BUILD_SHARED_LIBS)
  # The shared core hides its settings and support code. From an archive that comes after the core,
  # the linker takes just the objects that are missing, so the settings must be apart from the API.
  set_source_files_properties(../core/settings.cc TARGET_DIRECTORY gloo_rocm_objects
                              PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(gloo_rocm_mpi PRIVATE gloo_rocm_hidden)
  target_link_options(gloo_rocm_mpi PRIVATE LINKER:--as-needed)
endif()
