# The build's options and their defaults.
option(BUILD_SHARED_LIBS "Build shared libraries" ON)
option(BUILD_TEST "Build the tests (needs GoogleTest)" OFF)
option(BUILD_BENCHMARK "Build gloo-rocm-bench (needs CLI11 and nlohmann-json)" OFF)
option(GLOO_ROCM_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
