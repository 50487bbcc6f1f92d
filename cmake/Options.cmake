# The build's options and their defaults. Features.cmake and Gpu.cmake define the USE_* options.
gloo_rocm_take_gloos_defaults()
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_SHARED_LIBS "Build shared libraries" ON)
  option(CMAKE_UNITY_BUILD "Compile the sources of each folder as one file, which is faster" ON)
elseif(NOT DEFINED BUILD_SHARED_LIBS)
  set(BUILD_SHARED_LIBS ON)  # A cache entry would change the enclosing project's libraries.
endif()
option(BUILD_TEST "Build the tests (needs GoogleTest, Python and pkg-config)" OFF)
option(BUILD_BENCHMARK "Build gloo-rocm-bench (needs CLI11 and nlohmann-json)" OFF)
option(BUILD_GLOO_COMPAT "Build the library and headers for programs written against Gloo" OFF)
option(BUILD_RCCL_COMPAT "Build the library with RCCL's C API, and gloo-rocm-run" OFF)
option(GLOO_ROCM_REPLACE_GLOO "Build Gloo's API, and also install it under Gloo's own names" OFF)
option(GLOO_ROCM_HEADER_STUBS "Make including a header of Gloo's that is missing an error" ON)
option(GLOO_ROCM_BUILD_PYTHON "Build the PyTorch backend, as pip does" OFF)
option(GLOO_ROCM_WERROR "Treat warnings as errors" OFF)
option(GLOO_ROCM_FAST_BUILD "Optimise the benchmark's own code less, so that it builds sooner" OFF)

# A recipe that was written for Gloo may still set these options. Under add_subdirectory they are
# ignored, because they may belong to the enclosing project.
if(PROJECT_IS_TOP_LEVEL AND USE_IBVERBS AND NOT USE_LIBFABRIC)
  message(FATAL_ERROR "USE_IBVERBS is on, but RDMA goes through libfabric. Set USE_LIBFABRIC=ON.")
elseif(PROJECT_IS_TOP_LEVEL AND USE_TCP_OPENSSL_LOAD)
  message(FATAL_ERROR "USE_TCP_OPENSSL_LOAD is on, but OpenSSL can only be linked. Turn it off, "
                      "and set USE_TCP_OPENSSL_LINK=ON.")
endif()

if(GLOO_ROCM_REPLACE_GLOO)
  set(BUILD_GLOO_COMPAT ON)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

set(kind static)
if(BUILD_SHARED_LIBS)
  set(kind shared)
endif()
string(JOIN ", " kind ${kind} ${CMAKE_BUILD_TYPE} ${CMAKE_CONFIGURATION_TYPES})
gloo_rocm_summarize(Libraries "${kind}")
gloo_rocm_summarize("C++ compiler"
                    "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}, ${CMAKE_CXX_COMPILER}")
foreach(option BUILD_BENCHMARK BUILD_GLOO_COMPAT BUILD_RCCL_COMPAT BUILD_TEST GLOO_ROCM_FAST_BUILD)
  if(${option})
    gloo_rocm_summarize(${option} yes)
  else()
    gloo_rocm_summarize(${option} no)
  endif()
endforeach()

# The GPU library is looked for beside the code that loads it, so all binaries share a directory.
foreach(kind ARCHIVE LIBRARY RUNTIME)
  if(NOT DEFINED CMAKE_${kind}_OUTPUT_DIRECTORY)
    set(CMAKE_${kind}_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
  endif()
endforeach()
