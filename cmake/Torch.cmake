# Finds the PyTorch that the Python package is built for, and chooses the kind of GPU to match.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

# The variable would make torch load the installed package, which may be for another PyTorch.
execute_process(COMMAND "${CMAKE_COMMAND}" -E env --unset=GLOO_ROCM_AS_GLOO "${Python_EXECUTABLE}" -B
                        "${CMAKE_CURRENT_LIST_DIR}/../python/describe_torch.py"
                RESULT_VARIABLE failed OUTPUT_VARIABLE description ERROR_VARIABLE complaint)
if(failed)
  message(FATAL_ERROR "The Python package is built against the PyTorch that it will run with, and "
                      "${Python_EXECUTABLE} has no PyTorch. Install torch first, and then use "
                      "pip install --no-build-isolation. Python said:\n  ${complaint}")
endif()
string(REGEX MATCH "{\"identity\".*" description "${description}")
foreach(key identity hip cuda roots)
  string(JSON torch_${key} GET "${description}" ${key})
endforeach()
set(GLOO_ROCM_TORCH_IDENTITY "${torch_identity}")
gloo_rocm_summarize(PyTorch "${torch_identity}")

# Nothing is cached, since the same build directory may meet another PyTorch.
set(GLOO_ROCM_TORCH_INCLUDE_DIRS "")
foreach(header torch/csrc/distributed/c10d/Backend.hpp pybind11/pybind11.h)
  unset(found)
  find_path(found ${header} HINTS ${torch_roots} PATH_SUFFIXES include NO_CACHE REQUIRED)
  list(APPEND GLOO_ROCM_TORCH_INCLUDE_DIRS "${found}")
endforeach()
set(GLOO_ROCM_TORCH_LIBRARIES "")
foreach(library c10 torch_cpu torch_python)
  unset(found)
  find_library(found ${library} HINTS ${torch_roots} PATH_SUFFIXES lib NO_CACHE REQUIRED)
  list(APPEND GLOO_ROCM_TORCH_LIBRARIES "${found}")
endforeach()

# gloo_rocm_choose_gpu_of_torch(<rocm choice> <cuda choice>): turns each variable that holds AUTO to
# ON or OFF. Streams pass between PyTorch and the library, so both must use one kind of GPU.
function(gloo_rocm_choose_gpu_of_torch rocm cuda)
  if((${rocm} STREQUAL "ON" AND NOT torch_hip) OR (${cuda} STREQUAL "ON" AND NOT torch_cuda))
    message(FATAL_ERROR "USE_ROCM=${${rocm}} and USE_CUDA=${${cuda}} do not fit ${torch_identity}.")
  endif()

  if(NOT torch_hip)
    set(${rocm} OFF PARENT_SCOPE)
  elseif(NOT ${rocm} STREQUAL "OFF")
    set(${rocm} ON PARENT_SCOPE)
    if(NOT DEFINED ENV{GLOO_ROCM_ARCH} AND NOT "$ENV{PYTORCH_ROCM_ARCH}" STREQUAL "")
      set(ENV{GLOO_ROCM_ARCH} "$ENV{PYTORCH_ROCM_ARCH}")
    endif()
  endif()

  if(NOT torch_cuda)
    set(${cuda} OFF PARENT_SCOPE)
  elseif(NOT ${cuda} STREQUAL "OFF")
    string(REGEX MATCH "^[0-9]+" major "${torch_cuda}")
    find_program(nvcc NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc NO_CACHE PATH_SUFFIXES bin
                 HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
                       /usr/local/cuda-${torch_cuda} /usr/local/cuda-${major}
                 PATHS /usr/local/cuda /opt/cuda)
    if(nvcc)
      set(${cuda} ON PARENT_SCOPE)
      set(CMAKE_CUDA_COMPILER "${nvcc}" PARENT_SCOPE)
    elseif(${cuda} STREQUAL "AUTO")
      # PyPI's torch is for CUDA even on a machine without a GPU, so this is no error.
      message(WARNING "There is no nvcc, so this build takes only CPU tensors.")
      set(${cuda} OFF PARENT_SCOPE)
    endif()
  endif()
endfunction()

# CUDA's runtimes share the driver's streams, but each major release of HIP is a library of its own.
function(gloo_rocm_require_hip_of_torch)
  string(REGEX MATCH "^[0-9]+" major "${GLOO_ROCM_HIP_VERSION}")
  if(NOT torch_hip MATCHES "^${major}\\.")
    message(FATAL_ERROR "${GLOO_ROCM_HIP_INCLUDE_DIR} has HIP ${major}, but this is "
                        "${torch_identity}. Point ROCM_PATH at a ROCm of that major release, or "
                        "set USE_ROCM=OFF for a build that takes only CPU tensors.")
  endif()
endfunction()
