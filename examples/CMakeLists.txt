# A project of its own, built against an installed gloo_rocm:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=<prefix>
cmake_minimum_required(VERSION 3.21...4.1)
project(gloo_rocm_examples LANGUAGES CXX)

find_package(gloo_rocm REQUIRED OPTIONAL_COMPONENTS mpi)

add_executable(data_parallel data_parallel.cc)
target_link_libraries(data_parallel PRIVATE gloo_rocm::gloo_rocm)

add_executable(elastic elastic.cc)
target_link_libraries(elastic PRIVATE gloo_rocm::gloo_rocm)

if(gloo_rocm_mpi_FOUND)
  add_executable(mpi_groups mpi_groups.cc)
  target_link_libraries(mpi_groups PRIVATE gloo_rocm::mpi)
endif()

# A project that has only this program needs neither C++ nor the package gloo_rocm.
find_package(gloo_rocm_rccl QUIET HINTS "${gloo_rocm_DIR}_rccl")
if(gloo_rocm_rccl_FOUND)
  enable_language(C)
  add_executable(allreduce allreduce.c)
  target_link_libraries(allreduce PRIVATE gloo_rocm::rccl)
endif()
