# Finds the PyTorch that the Python package is built for, and chooses the kind of GPU to match.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

execute_process(COMMAND "${Python_EXECUTABLE}" -B "${PROJECT_SOURCE_DIR}/python/describe_torch.py"
                RESULT_VARIABLE failed OUTPUT_VARIABLE description ERROR_VARIABLE complaint)
if(failed)
  message(FATAL_ERROR "The Python package is built against the PyTorch that it will run with, and "
                      "${Python_EXECUTABLE} has no such. Install torch first, and then use "
                      "pip install --no-build-isolation. Python said:\n  ${complaint}")
endif()
string(REGEX MATCH "{\"identity\".*" description "${description}")
foreach(key identity hip cuda roots)
  string(JSON torch_${key} GET "${description}" ${key})
endforeach()
set(GLOO_ROCM_TORCH_IDENTITY "${torch_identity}")
message(STATUS "Building for ${torch_identity}")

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

# The defaults of USE_ROCM and USE_CUDA. PyPI's torch is for CUDA even on a machine without a GPU,
# so there a missing compiler is no error.
set(torch_wants_rocm OFF)
set(torch_wants_cuda OFF)
if(torch_hip)
  set(torch_wants_rocm ON)
  if(NOT DEFINED ENV{GLOO_ROCM_ARCH} AND DEFINED ENV{PYTORCH_ROCM_ARCH})
    set(ENV{GLOO_ROCM_ARCH} "$ENV{PYTORCH_ROCM_ARCH}")
  endif()
elseif(torch_cuda)
  string(REGEX MATCH "^[0-9]+" major "${torch_cuda}")
  find_program(nvcc NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc NO_CACHE PATH_SUFFIXES bin
               HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
                     /usr/local/cuda-${torch_cuda} /usr/local/cuda-${major}
               PATHS /usr/local/cuda /opt/cuda)
  if(nvcc)
    set(torch_wants_cuda ON)
    set(CMAKE_CUDA_COMPILER "${nvcc}")
  elseif(NOT DEFINED USE_CUDA)
    message(WARNING "There is no nvcc, so this build takes only CPU tensors.")
  endif()
endif()

# Streams pass between PyTorch and the library, so both must use one GPU runtime. CUDA's runtimes
# share the driver's streams, but each major release of HIP is a library of its own.
function(gloo_rocm_require_gpu_of_torch)
  if((USE_ROCM AND NOT torch_hip) OR (USE_CUDA AND NOT torch_cuda))
    message(FATAL_ERROR "USE_ROCM=${USE_ROCM} and USE_CUDA=${USE_CUDA} do not fit ${torch_identity}.")
  endif()
  if(USE_ROCM)
    file(STRINGS "${GLOO_ROCM_HIP_INCLUDE_DIR}/hip/hip_version.h" major
         REGEX "^#define HIP_VERSION_MAJOR ")
    string(REGEX MATCH "[0-9]+" major "${major}")
    if(NOT torch_hip MATCHES "^${major}\\.")
      message(FATAL_ERROR "${GLOO_ROCM_HIP_INCLUDE_DIR} has HIP ${major}, but this is "
                          "${torch_identity}. Point ROCM_PATH at a ROCm of that major release, or "
                          "set USE_ROCM=OFF for a build that takes only CPU tensors.")
    endif()
  endif()
endfunction()
