# find_package(gloo_rocm) defines the target gloo_rocm::gloo_rocm.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/gloo_rocm-targets.cmake")
