# The build's options and their defaults.
option(BUILD_SHARED_LIBS "Build shared libraries" ON)
option(BUILD_TEST "Build the tests (needs GoogleTest, Python and pkg-config)" OFF)
option(BUILD_BENCHMARK "Build gloo-rocm-bench (needs CLI11 and nlohmann-json)" OFF)
option(BUILD_GLOO_COMPAT "Build the library and headers for programs written against Gloo" OFF)
option(GLOO_ROCM_REPLACE_GLOO "Build those, and also install them under Gloo's own names" OFF)
option(GLOO_ROCM_BUILD_PYTHON "Build the PyTorch backend, as pip does" OFF)
if(GLOO_ROCM_BUILD_PYTHON)
  include("${CMAKE_CURRENT_LIST_DIR}/Torch.cmake")
endif()
option(USE_ROCM "Build the GPU library for AMD GPUs, those in GLOO_ROCM_ARCH" ${torch_wants_rocm})
option(USE_CUDA "Build the GPU library for NVIDIA GPUs" ${torch_wants_cuda})
option(GLOO_ROCM_WERROR "Treat warnings as errors" OFF)

if(GLOO_ROCM_REPLACE_GLOO)
  set(BUILD_GLOO_COMPAT ON)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

# The GPU library is looked for beside the code that loads it, so all binaries share a directory.
foreach(kind ARCHIVE LIBRARY RUNTIME)
  if(NOT DEFINED CMAKE_${kind}_OUTPUT_DIRECTORY)
    set(CMAKE_${kind}_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
  endif()
endforeach()
