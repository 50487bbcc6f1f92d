# Chooses the GPU toolchain. Afterwards USE_ROCM, USE_CUDA and GLOO_ROCM_HAS_GPU are ON or OFF.
#
# Rocm.cmake and Cuda.cmake each set `chosen` to the settings that named a toolchain. Then they
# either set `problem`, or describe what they have in `found` and define:
#   gloo_rocm_hip_runtime     an imported target
#   GLOO_ROCM_TARGETS         the architectures to build for
#   GLOO_ROCM_DEVICE_COMMAND  the compiler with its flags
#   GLOO_ROCM_RUNTIME_LINK    what a program needs on its link line for the runtime
# Rocm.cmake adds GLOO_ROCM_HIP_VERSION, _INCLUDE_DIR, _LLVM_BIN and _DEVICE_LIBRARIES.
include("${CMAKE_CURRENT_LIST_DIR}/Architectures.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/Kernels.cmake")

# gloo_rocm_try_device_command(<error> <code> <flag>...): the compiler's complaint, or empty.
function(gloo_rocm_try_device_command error code)
  set(directory "${PROJECT_BINARY_DIR}/CMakeFiles/gloo_rocm_probe")
  file(WRITE "${directory}/probe.hip" "${code}")
  # Clang 15 leaves a temporary directory behind for each architecture.
  execute_process(COMMAND "${CMAKE_COMMAND}" -E env TMPDIR=. ${GLOO_ROCM_DEVICE_COMMAND} ${ARGN}
                          -c probe.hip -o probe.o
                  WORKING_DIRECTORY "${directory}"
                  RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE output)
  file(REMOVE_RECURSE "${directory}")
  set(${error} "" PARENT_SCOPE)
  if(failed)
    string(REPLACE "\n" "\n    " output "    ${output}(exit status ${failed})")
    set(${error} "${output}" PARENT_SCOPE)
  endif()
endfunction()

# gloo_rocm_find_toolchain(<option> <choice> <name> <file> <the other vendor's architectures>)
function(gloo_rocm_find_toolchain option choice name file foreign)
  set(${option} OFF PARENT_SCOPE)
  set(problem "")
  if(choice STREQUAL "OFF")
    gloo_rocm_summarize(${option} "no: turned off")
    return()
  elseif(choice STREQUAL "AUTO")
    if(GLOO_ROCM_HAS_GPU OR rocm_choice STREQUAL "ON" OR cuda_choice STREQUAL "ON")
      set(problem "a build serves one kind of GPU")
    elseif(CMAKE_CROSSCOMPILING)
      set(problem "a cross-build has it only with ${option}=ON")
    else()
      gloo_rocm_read_setting(names GLOO_ROCM_ARCH)
      string(TOLOWER "${names}" names)
      if(names MATCHES "${foreign}")
        set(problem "GLOO_ROCM_ARCH names another vendor's GPUs")
      endif()
    endif()
    if(problem)
      gloo_rocm_summarize(${option} "no: ${problem}")
      return()
    endif()
  endif()

  gloo_rocm_forget_settings()
  include("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${file}")
  if(problem)
    list(JOIN chosen ", " chosen)
    if(chosen)
      set(problem "the ${name} chosen by ${chosen} cannot be used.\n${problem}")
    else()
      set(problem "no working ${name} was found.\n${problem}")
    endif()
    if(choice STREQUAL "ON")
      message(FATAL_ERROR "${option} is on, but ${problem}\nTo do without, set ${option}=OFF.")
    elseif(chosen OR NOT "${GLOO_ROCM_ARCH}$ENV{GLOO_ROCM_ARCH}" STREQUAL "")
      message(WARNING "Building without ${name}: ${problem}\nTo require it, set ${option}=ON.")
    endif()
    gloo_rocm_summarize(${option} "no: ${problem}")
    return()
  endif()

  gloo_rocm_keep_settings()
  list(JOIN GLOO_ROCM_TARGETS ", " targets)
  gloo_rocm_summarize(${option} "yes\n${found}\n  Architectures: ${targets}")
  set(${option} ON PARENT_SCOPE)
  set(GLOO_ROCM_HAS_GPU ON PARENT_SCOPE)
  foreach(name TARGETS DEVICE_COMMAND RUNTIME_LINK HIP_VERSION HIP_INCLUDE_DIR HIP_LLVM_BIN
               HIP_DEVICE_LIBRARIES)
    set(GLOO_ROCM_${name} "${GLOO_ROCM_${name}}" PARENT_SCOPE)
  endforeach()
  set(CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES "${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES}" PARENT_SCOPE)
endfunction()

gloo_rocm_read_choice(rocm_choice USE_ROCM ROCm)
gloo_rocm_read_choice(cuda_choice USE_CUDA CUDA)
if(rocm_choice STREQUAL "ON" AND cuda_choice STREQUAL "ON")
  message(FATAL_ERROR "USE_ROCM and USE_CUDA are both on. A build serves one kind of GPU.")
endif()
if(GLOO_ROCM_BUILD_PYTHON)
  include("${CMAKE_CURRENT_LIST_DIR}/Torch.cmake")
  gloo_rocm_choose_gpu_of_torch(rocm_choice cuda_choice)
endif()

set(GLOO_ROCM_HAS_GPU OFF)
gloo_rocm_find_toolchain(USE_ROCM ${rocm_choice} ROCm Rocm.cmake "^[^a-z0-9]*(sm_|[0-9]|all)")
gloo_rocm_find_toolchain(USE_CUDA ${cuda_choice} CUDA Cuda.cmake "gfx|amdgcn")
if(GLOO_ROCM_BUILD_PYTHON AND USE_ROCM)
  gloo_rocm_require_hip_of_torch()
endif()
