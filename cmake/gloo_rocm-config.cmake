# find_package(gloo_rocm) defines the target gloo_rocm::gloo_rocm, and gloo_rocm::compat if that is
# installed. The component mpi adds gloo_rocm::mpi, and only asking for it looks for MPI.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/gloo_rocm-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/gloo_rocm-compat-targets.cmake" OPTIONAL)

foreach(_gloo_rocm_component IN LISTS gloo_rocm_FIND_COMPONENTS)
  set(_gloo_rocm_problem "")
  if(_gloo_rocm_component STREQUAL "compat")
    if(NOT TARGET gloo_rocm::compat)
      set(_gloo_rocm_problem
          "The component compat is not installed. Build gloo_rocm with -DBUILD_GLOO_COMPAT=ON.")
    endif()
  elseif(NOT _gloo_rocm_component STREQUAL "mpi")
    set(_gloo_rocm_problem "There is no component ${_gloo_rocm_component}, only compat and mpi.")
  else()
    # The component may be installed in a separate prefix for each MPI.
    find_package(gloo_rocm_mpi ${gloo_rocm_VERSION} EXACT CONFIG QUIET
                 HINTS "${CMAKE_CURRENT_LIST_DIR}_mpi")
    if(NOT gloo_rocm_mpi_DIR)
      string(CONCAT _gloo_rocm_problem "The component mpi is not installed. Build gloo_rocm with "
                    "-DUSE_MPI=ON, or add the component's prefix to CMAKE_PREFIX_PATH.")
    elseif(NOT gloo_rocm_mpi_FOUND)
      set(_gloo_rocm_problem "The component mpi needs MPI for C++, which was not found.")
    endif()
  endif()

  if(_gloo_rocm_problem STREQUAL "")
    set(gloo_rocm_${_gloo_rocm_component}_FOUND TRUE)
  else()
    set(gloo_rocm_${_gloo_rocm_component}_FOUND FALSE)
    if(gloo_rocm_FIND_REQUIRED_${_gloo_rocm_component})
      set(gloo_rocm_FOUND FALSE)
      set(gloo_rocm_NOT_FOUND_MESSAGE "${_gloo_rocm_problem}")
    endif()
  endif()
endforeach()
unset(_gloo_rocm_component)
unset(_gloo_rocm_problem)
