# The component mpi of find_package(gloo_rocm), which loads this file.
include(CMakeFindDependencyMacro)
find_dependency(MPI COMPONENTS CXX)
include("${CMAKE_CURRENT_LIST_DIR}/gloo_rocm_mpi-targets.cmake")
