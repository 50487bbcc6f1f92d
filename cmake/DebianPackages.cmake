# What `cpack` makes: a Debian package of each of Install.cmake's components, with two exceptions.
# The licence goes into every package, and the files with Gloo's own names belong to Debian's Gloo.
#
# Debian's Gloo also owns the package names gloo-rocm, libgloo-rocm-0 and libgloo-rocm-dev.
set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SOURCE gloo-rocm-collectives)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
set(CPACK_PRE_BUILD_SCRIPTS "${PROJECT_SOURCE_DIR}/packaging/debian/documents.cmake")
set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
# Each description has its own summary. CPack would put the project's summary in front of it.
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "")

# gloo_rocm_add_deb(<component> <package> <section> <summary> <contents> <dependency>...)
macro(gloo_rocm_add_deb component package section summary contents)
  list(APPEND CPACK_COMPONENTS_ALL ${component})
  string(TOUPPER CPACK_DEBIAN_${component} deb)
  set(${deb}_PACKAGE_NAME ${package})
  set(${deb}_PACKAGE_SECTION ${section})
  string(JOIN ", " ${deb}_PACKAGE_DEPENDS ${ARGN})
  string(JOIN "\n" ${deb}_DESCRIPTION "collective communication for CPUs and GPUs - ${summary}"
         "gloo_rocm is a C++20 library of allreduce, broadcast and the other collective"
         "calls, for host and GPU memory, over shared memory, sockets and RDMA." "" "${contents}")
  # CPack can write shlibs only for all packages, and would offer ours to whatever links RCCL.
  if("${section}" STREQUAL "libs")
    set(shlibs "${PROJECT_BINARY_DIR}/debian/${package}/shlibs")
    file(WRITE "${shlibs}"
         "lib${component} ${GLOO_ROCM_SOVERSION} ${package} (>= ${PROJECT_VERSION})\n")
    set(${deb}_PACKAGE_CONTROL_EXTRA "${PROJECT_SOURCE_DIR}/packaging/debian/triggers" "${shlibs}")
  endif()
endmacro()

set(so ${GLOO_ROCM_SOVERSION})
set(same "(= ${PROJECT_VERSION})")
set(needs_core "libgloo-rocm${so} ${same}")
set(needs_headers "libgloo-rocm-core-dev ${same}")

gloo_rocm_add_deb(gloo_rocm libgloo-rocm${so} libs library
  "This is the library. It needs neither a GPU runtime nor MPI.")
gloo_rocm_add_deb(gloo_rocm_dev libgloo-rocm-core-dev libdevel headers
  "These are the headers, and the files for CMake and pkg-config." ${needs_core})

if(GLOO_ROCM_HAS_FABRIC)
  set(CPACK_DEBIAN_GLOO_ROCM_PACKAGE_RECOMMENDS libfabric1)
endif()

if(GLOO_ROCM_HAS_GPU)
  gloo_rocm_add_deb(gloo_rocm_hip libgloo-rocm-hip${so} libs "GPU library"
    "The core library loads this library for buffers in GPU memory." ${needs_core})
  set(CPACK_DEBIAN_GLOO_ROCM_PACKAGE_SUGGESTS libgloo-rocm-hip${so})
endif()
if(USE_ROCM)
  # CPack cannot add a custom field, so this field is appended to the value of Section.
  list(JOIN GLOO_ROCM_TARGETS " " targets)
  string(APPEND CPACK_DEBIAN_GLOO_ROCM_HIP_PACKAGE_SECTION "\nX-ROCm-GPU-Architecture: ${targets}")
endif()

set(needs_mpi "")
if(GLOO_ROCM_HAS_MPI)
  set(needs_mpi "libgloo-rocm-mpi${so} ${same}")
  set(mpi_headers mpi-default-dev)
  if(MPI_CXX_LIBRARIES MATCHES "openmpi|mpich")
    set(mpi_headers lib${CMAKE_MATCH_0}-dev)
  endif()
  gloo_rocm_add_deb(gloo_rocm_mpi libgloo-rocm-mpi${so} libs "MPI library"
    "This library makes a communicator from an MPI communicator." ${needs_core})
  gloo_rocm_add_deb(gloo_rocm_mpi_dev libgloo-rocm-mpi-dev libdevel "MPI header"
    "These are the development files of the MPI library."
    ${needs_mpi} ${needs_headers} ${mpi_headers})
endif()

if(BUILD_GLOO_COMPAT)
  gloo_rocm_add_deb(gloo_rocm_compat libgloo-rocm-compat${so} libs "Gloo's API"
    "This library serves programs that were written against Gloo." ${needs_core})
  gloo_rocm_add_deb(gloo_rocm_compat_dev libgloo-rocm-compat-dev libdevel "Gloo's headers"
    "These are headers with Gloo's API. They can be installed beside Gloo's own."
    "libgloo-rocm-compat${so} ${same}" ${needs_headers})
endif()

# The library is in a private directory, so its package is not one of the section libs.
if(BUILD_RCCL_COMPAT)
  gloo_rocm_add_deb(gloo_rocm_rccl gloo-rocm-rccl net "RCCL's API"
    "With gloo-rocm-run, a program uses this library instead of RCCL." ${needs_core})
  gloo_rocm_add_deb(gloo_rocm_rccl_dev libgloo-rocm-rccl-dev libdevel "C header"
    "This is a header with RCCL's API. It can be installed beside RCCL's own."
    "gloo-rocm-rccl ${same}")
endif()

if(BUILD_BENCHMARK)
  gloo_rocm_add_deb(gloo_rocm_bench gloo-rocm-bench net benchmark
    "This program times each call of the library and checks its results."
    ${needs_core} ${needs_mpi})
endif()

include(CPack)
