# Prints the architectures that a configure step with the same settings would read.
cmake_minimum_required(VERSION 3.21)
include("${CMAKE_CURRENT_LIST_DIR}/../../cmake/Settings.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/../../cmake/Architectures.cmake")

gloo_rocm_read_architectures(names CMAKE_HIP_ARCHITECTURES GPU_TARGETS)
gloo_rocm_expand_native(names "gfx[1-9][0-9a-f]+" "${CMAKE_COMMAND}" -E echo "${GPUS}")
message("${names}")
