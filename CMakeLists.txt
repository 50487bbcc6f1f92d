cmake_minimum_required(VERSION 3.21...4.1)

include(cmake/Version.cmake)
project(gloo_rocm VERSION ${GLOO_ROCM_VERSION} LANGUAGES CXX
        DESCRIPTION "Collective communication for CPUs and AMD GPUs")

include(cmake/Settings.cmake)
include(cmake/Summary.cmake)
include(cmake/Options.cmake)
include(cmake/Compiler.cmake)
include(cmake/Exports.cmake)
include(cmake/Features.cmake)
include(cmake/Gpu.cmake)

# Each folder adds its sources to these objects. The library is made of them, and the tests link
# them directly to reach what the library hides.
add_library(gloo_rocm_objects OBJECT)
gloo_rocm_configure_target(gloo_rocm_objects)
add_subdirectory(support)
add_subdirectory(transport)
add_subdirectory(control)
add_subdirectory(rendezvous)
add_subdirectory(gloo_rocm)
gloo_rocm_unite_by_folder(gloo_rocm_objects)
# Visible functions, const members and type information in the namespace gloo_rocm, as mangled.
gloo_rocm_export_only(gloo_rocm _ZN9gloo_rocm* _ZNK9gloo_rocm* _ZT[ISV]N9gloo_rocm*)

if(GLOO_ROCM_HAS_MPI)
  add_subdirectory(gloo_rocm/mpi)
endif()
if(GLOO_ROCM_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(BUILD_GLOO_COMPAT)
  add_subdirectory(compat)
endif()
if(BUILD_BENCHMARK)
  add_subdirectory(benchmarks)
endif()
if(BUILD_TEST)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/Install.cmake)
if(PROJECT_IS_TOP_LEVEL AND BUILD_SHARED_LIBS)
  include(cmake/DebianPackages.cmake)
endif()
gloo_rocm_print_summary()
