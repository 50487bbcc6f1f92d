# Prints the parts of ROCm that a configure step with the same settings would choose.
cmake_minimum_required(VERSION 3.21)
include("${CMAKE_CURRENT_LIST_DIR}/../../cmake/Settings.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/../../cmake/RocmLocation.cmake")

if(problem)
  message("${problem}")
else()
  list(JOIN hip_compiler " " compiler)
  message("${hip_runtime}\n${compiler}\n${device_libraries}")
endif()
