# The project's choice of a GPU toolchain, applied to one kernel instead of the whole library.
cmake_minimum_required(VERSION 3.21)
project(tiny LANGUAGES CXX)

foreach(file Settings Summary Gpu)
  include(../../../cmake/${file}.cmake)
endforeach()
if(GLOO_ROCM_HAS_GPU)
  add_library(tiny SHARED)
  gloo_rocm_add_kernels(tiny kernel.hip)
  target_link_options(tiny PRIVATE LINKER:--no-as-needed)
endif()
gloo_rocm_print_summary()
