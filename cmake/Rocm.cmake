# The toolchain for AMD GPUs. Gpu.cmake says what this file defines.
set(roots ${HIP_PATH} $ENV{HIP_PATH} ${ROCM_PATH} $ENV{ROCM_PATH})

set(compiler ${CMAKE_HIP_COMPILER} $ENV{HIPCXX} hipcc)
list(GET compiler 0 compiler)
find_program(GLOO_ROCM_HIP_COMPILER "${compiler}" HINTS ${roots} PATHS /opt/rocm PATH_SUFFIXES bin)
if(NOT GLOO_ROCM_HIP_COMPILER)
  message(FATAL_ERROR "USE_ROCM needs ${compiler}, which is not under HIP_PATH, ROCM_PATH or "
                      "/opt/rocm, nor on PATH. Install it (Debian: hipcc), or set ROCM_PATH.")
endif()

# The runtime beside the compiler comes before the system's, lest two releases be mixed.
file(REAL_PATH "${GLOO_ROCM_HIP_COMPILER}" compiler)
cmake_path(GET compiler PARENT_PATH bin)
list(APPEND roots "${bin}/..")
find_path(GLOO_ROCM_HIP_INCLUDE_DIR hip/hip_runtime_api.h
          HINTS ${roots} PATHS /opt/rocm PATH_SUFFIXES include)
find_library(GLOO_ROCM_HIP_RUNTIME amdhip64 HINTS ${roots} PATHS /opt/rocm
             PATH_SUFFIXES lib lib64 "lib/${CMAKE_LIBRARY_ARCHITECTURE}")
if(NOT GLOO_ROCM_HIP_INCLUDE_DIR OR NOT GLOO_ROCM_HIP_RUNTIME)
  message(FATAL_ERROR "USE_ROCM needs hip/hip_runtime_api.h and libamdhip64, and they are not both "
                      "under ${roots}, /opt/rocm or the system's directories. Install them "
                      "(Debian: libamdhip64-dev), or set HIP_PATH.")
endif()

set(GLOO_ROCM_RUNTIME_LINK "${GLOO_ROCM_HIP_RUNTIME}")
add_library(gloo_rocm_hip_runtime INTERFACE IMPORTED)
target_include_directories(gloo_rocm_hip_runtime INTERFACE "${GLOO_ROCM_HIP_INCLUDE_DIR}")
target_compile_definitions(gloo_rocm_hip_runtime INTERFACE __HIP_PLATFORM_AMD__)
target_link_libraries(gloo_rocm_hip_runtime INTERFACE ${GLOO_ROCM_RUNTIME_LINK})

# The user's flags come before those that the results depend on. CXXFLAGS may be GCC's: stay away.
set(CMAKE_HIP_FLAGS "$ENV{HIPFLAGS}" CACHE STRING "Flags for the HIP compiler")
separate_arguments(flags UNIX_COMMAND "${CMAKE_HIP_FLAGS}")
set(GLOO_ROCM_DEVICE_COMMAND "${GLOO_ROCM_HIP_COMPILER}" -x hip ${flags} -std=c++20 -O3
    -fno-fast-math -ffp-contract=off -fno-gpu-flush-denormals-to-zero
    -fPIC -fvisibility=hidden -fvisibility-inlines-hidden)

gloo_rocm_read_architectures(GLOO_ROCM_TARGETS CMAKE_HIP_ARCHITECTURES GPU_TARGETS AMDGPU_TARGETS)
find_program(GLOO_ROCM_AGENT_ENUMERATOR rocm_agent_enumerator HINTS ${roots} PATH_SUFFIXES bin)
gloo_rocm_expand_native(GLOO_ROCM_TARGETS "gfx[1-9][0-9a-f]+" "${GLOO_ROCM_AGENT_ENUMERATOR}")

# The compiler judges the names, since new ones keep appearing. Every call names an architecture:
# without one, hipcc would ask the GPUs.
set(check -c -fsyntax-only -nogpuinc)
if(GLOO_ROCM_TARGETS STREQUAL "")
  foreach(name gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1101 gfx1151 gfx1200 gfx1201)
    gloo_rocm_try_device_command(error ${check} --offload-arch=${name})
    if(NOT error)
      list(APPEND GLOO_ROCM_TARGETS ${name})
    endif()
  endforeach()
  list(PREPEND GLOO_ROCM_TARGETS gfx906)
endif()
list(TRANSFORM GLOO_ROCM_TARGETS PREPEND --offload-arch= OUTPUT_VARIABLE flags)
list(APPEND GLOO_ROCM_DEVICE_COMMAND ${flags})
gloo_rocm_try_device_command(error ${check})
if(error)
  message(FATAL_ERROR "${GLOO_ROCM_HIP_COMPILER} cannot compile for ${GLOO_ROCM_TARGETS}. Change "
                      "GLOO_ROCM_ARCH, or point ROCM_PATH at another ROCm. It said:\n${error}")
endif()

list(APPEND GLOO_ROCM_DEVICE_COMMAND -Wall -Wextra $<$<BOOL:${GLOO_ROCM_WERROR}>:-Werror>
     $<$<CONFIG:Debug,RelWithDebInfo>:-g>)
