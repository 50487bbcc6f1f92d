# The toolchain for NVIDIA GPUs, which builds the same HIP sources. Gpu.cmake says what this file
# defines.
set(chosen "")
set(compiler "")
foreach(setting CUDAToolkit_ROOT CUDACXX CMAKE_CUDA_COMPILER)
  gloo_rocm_read_setting(value ${setting})
  if(value)
    list(APPEND chosen ${setting})
    if(NOT setting STREQUAL "CUDAToolkit_ROOT")
      set(compiler "${value}")
    endif()
  endif()
endforeach()
if(compiler)
  find_program(chosen_nvcc "${compiler}" NO_CACHE)
  if(NOT chosen_nvcc)
    set(problem "  Looked for: ${compiler}\n  Fix: set CUDACXX to the path of nvcc.")
    return()
  endif()
  # The cache holds the headers and libraries of the first toolkit that was found.
  if(NOT CUDAToolkit_NVCC_EXECUTABLE)
    set(CUDAToolkit_NVCC_EXECUTABLE "${chosen_nvcc}" CACHE FILEPATH "nvcc" FORCE)
  endif()
  file(REAL_PATH "${CUDAToolkit_NVCC_EXECUTABLE}" earlier_file)
  file(REAL_PATH "${chosen_nvcc}" chosen_file)
  if(NOT earlier_file STREQUAL chosen_file)
    message(FATAL_ERROR "This build directory uses ${CUDAToolkit_NVCC_EXECUTABLE}. To build with "
                        "${chosen_nvcc}, start in an empty one.")
  endif()
endif()
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cudart_static)
  string(CONCAT problem "  Looked for: nvcc 12 or later, and libcudart_static.a\n"
                "  In: CUDAToolkit_ROOT, CUDA_PATH, PATH, /usr/local/cuda\n"
                "  Fix: install the CUDA toolkit, or set CUDACXX to its nvcc.")
  return()
endif()
set(found "  CUDA ${CUDAToolkit_VERSION}: ${CUDAToolkit_NVCC_EXECUTABLE}")

gloo_rocm_read_setting(host CUDAHOSTCXX)
set(host ${CMAKE_CUDA_HOST_COMPILER} ${host} "${CMAKE_CXX_COMPILER}")
list(GET host 0 host)
set(CMAKE_CUDA_FLAGS "$ENV{CUDAFLAGS}" CACHE STRING "Flags for nvcc")
separate_arguments(flags UNIX_COMMAND "${CMAKE_CUDA_FLAGS}")
set(GLOO_ROCM_DEVICE_COMMAND "${CUDAToolkit_NVCC_EXECUTABLE}" -x cu -ccbin "${host}" ${flags}
    -std=c++20 -O3 --fmad=false --ftz=false --expt-relaxed-constexpr
    -Xcompiler=-ffp-contract=off,-fPIC,-fvisibility=hidden,-fvisibility-inlines-hidden)

gloo_rocm_try_device_command(error "")
if(error)
  string(CONCAT problem "${found}\n  It cannot compile an empty file. It said:\n${error}\n"
                "  Fix: set CUDAHOSTCXX to a C++ compiler that it supports, and check CUDAFLAGS.")
  return()
endif()

# The static runtime starts on a machine that has neither the toolkit nor a driver.
get_target_property(runtime CUDA::cudart_static IMPORTED_LOCATION)
set(GLOO_ROCM_RUNTIME_LINK "${runtime}" -ldl -lrt -pthread)
add_library(gloo_rocm_hip_runtime INTERFACE IMPORTED)
target_include_directories(gloo_rocm_hip_runtime INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(gloo_rocm_hip_runtime INTERFACE GLOO_ROCM_CUDA)
target_link_libraries(gloo_rocm_hip_runtime INTERFACE ${GLOO_ROCM_RUNTIME_LINK})

# Architectures are kept as CMake spells them: 90-real is machine code, 90-virtual is PTX, which
# the driver compiles for that GPU or any later one, and 90 is both.
gloo_rocm_read_architectures(GLOO_ROCM_TARGETS CMAKE_CUDA_ARCHITECTURES)
gloo_rocm_expand_native(GLOO_ROCM_TARGETS "[0-9]+\\.[0-9]"
                        nvidia-smi --query-gpu=compute_cap --format=csv,noheader)
if(GLOO_ROCM_TARGETS STREQUAL "")
  set(GLOO_ROCM_TARGETS 75-real 80-real 90)
elseif(GLOO_ROCM_TARGETS MATCHES "^all(-major)?$")
  execute_process(COMMAND "${CUDAToolkit_NVCC_EXECUTABLE}" --list-gpu-code OUTPUT_VARIABLE known)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  list(SORT known COMPARE NATURAL)
  list(POP_FRONT known oldest)
  if(GLOO_ROCM_TARGETS STREQUAL "all-major")
    list(FILTER known INCLUDE REGEX "0$")
  endif()
  list(POP_BACK known newest)
  list(TRANSFORM known APPEND -real)
  set(GLOO_ROCM_TARGETS ${oldest}-real ${known} ${newest})
endif()
list(TRANSFORM GLOO_ROCM_TARGETS REPLACE "^sm_|\\." "")
list(REMOVE_DUPLICATES GLOO_ROCM_TARGETS)

foreach(name IN LISTS GLOO_ROCM_TARGETS)
  string(REGEX REPLACE "-(real|virtual)$" "" number "${name}")
  if(NOT name MATCHES "-virtual$")
    list(APPEND GLOO_ROCM_DEVICE_COMMAND -gencode=arch=compute_${number},code=sm_${number})
  endif()
  if(NOT name MATCHES "-real$")
    list(APPEND GLOO_ROCM_DEVICE_COMMAND -gencode=arch=compute_${number},code=compute_${number})
  endif()
endforeach()
gloo_rocm_try_device_command(error "" --dryrun)
if(error)
  message(FATAL_ERROR "${CUDAToolkit_NVCC_EXECUTABLE} cannot compile for ${GLOO_ROCM_TARGETS}. "
                      "Change GLOO_ROCM_ARCH, which takes names like sm_90. It said:\n${error}")
endif()

list(APPEND GLOO_ROCM_DEVICE_COMMAND -Xcompiler=-Wall,-Wextra
     $<$<BOOL:${GLOO_ROCM_WERROR}>:--Werror=all-warnings>
     $<$<CONFIG:Debug,RelWithDebInfo>:-g> $<$<CONFIG:Debug,RelWithDebInfo>:-lineinfo>)
