# Tests of cmake/: what configuring decides, and what the build and the installation produce.
if(CMAKE_CROSSCOMPILING)
  return()
endif()
find_package(PkgConfig REQUIRED)

# gloo_rocm_add_packaging_test(<name> <VARIABLE=value>... [CONFIGURATIONS <name>])
#
# Runs <name>_test.py. A test with a configuration runs only under `ctest -C <name>`.
function(gloo_rocm_add_packaging_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" CONFIGURATIONS "")
  add_test(NAME packaging.${name} CONFIGURATIONS ${arg_CONFIGURATIONS}
           COMMAND "${CMAKE_COMMAND}" -E env ${arg_UNPARSED_ARGUMENTS}
                   "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py" -v)
  set_tests_properties(packaging.${name} PROPERTIES LABELS packaging TIMEOUT 300)
endfunction()

set(project "CMAKE=${CMAKE_COMMAND}" "CMAKE_GENERATOR=${CMAKE_GENERATOR}"
            "CXX=${CMAKE_CXX_COMPILER}" "SOURCE_DIR=${PROJECT_SOURCE_DIR}")

gloo_rocm_add_packaging_test(architectures ${project})
gloo_rocm_add_packaging_test(options ${project} "HAS_BENCHMARK=$<TARGET_EXISTS:gloo-rocm-bench>")

gloo_rocm_add_packaging_test(install ${project}
  "BUILD_DIR=${PROJECT_BINARY_DIR}" "CXXFLAGS=${CMAKE_CXX_FLAGS}"
  "PKG_CONFIG=${PKG_CONFIG_EXECUTABLE}" "HAS_BENCHMARK=$<TARGET_EXISTS:gloo-rocm-bench>"
  "HAS_MPI=$<BOOL:${GLOO_ROCM_HAS_MPI}>" "MPI=${own_mpi}" "MPI_CXX_COMPILER=${MPI_CXX_COMPILER}")
set(installs packaging.install)
if(BUILD_GLOO_COMPAT)
  gloo_rocm_add_packaging_test(compat ${project}
    "BUILD_DIR=${PROJECT_BINARY_DIR}" "CXXFLAGS=${CMAKE_CXX_FLAGS}" "NM=${CMAKE_NM}"
    "PKG_CONFIG=${PKG_CONFIG_EXECUTABLE}" "IS_SHARED=$<BOOL:${BUILD_SHARED_LIBS}>"
    "HAS_ROCM=$<BOOL:${USE_ROCM}>" "HIP_INCLUDE_DIR=${GLOO_ROCM_HIP_INCLUDE_DIR}"
    "HAS_GPU=$<BOOL:${GLOO_ROCM_HAS_GPU}>" "HAS_STUBS=$<BOOL:${GLOO_ROCM_HEADER_STUBS}>"
    "REPLACES_GLOO=$<BOOL:${GLOO_ROCM_REPLACE_GLOO}>")
  set_tests_properties(packaging.compat PROPERTIES TIMEOUT 600)
  list(APPEND installs packaging.compat)
endif()
if(BUILD_RCCL_COMPAT)
  set(rccl "BUILD_DIR=${PROJECT_BINARY_DIR}" "CC=${CMAKE_C_COMPILER}"
           "SONAME=$<TARGET_SONAME_FILE_NAME:gloo_rocm_rccl>")
  gloo_rocm_add_packaging_test(launcher ${project} ${rccl})
  gloo_rocm_add_packaging_test(rccl ${project} ${rccl} "NM=${CMAKE_NM}"
    "PKG_CONFIG=${PKG_CONFIG_EXECUTABLE}" "IS_SHARED=$<BOOL:${BUILD_SHARED_LIBS}>"
    "HAS_GPU=$<BOOL:${GLOO_ROCM_HAS_GPU}>" "HAS_CUDA=$<BOOL:${USE_CUDA}>")
  list(APPEND installs packaging.launcher packaging.rccl)
endif()
if(USE_ROCM)
  gloo_rocm_add_packaging_test(noinline ${project}
    "BUILD_DIR=${PROJECT_BINARY_DIR}" "HAS_COMPAT=$<BOOL:${BUILD_GLOO_COMPAT}>"
    "HIP_INCLUDE_DIR=${GLOO_ROCM_HIP_INCLUDE_DIR}")
  list(APPEND installs packaging.noinline)
endif()
if(IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}" OR IS_ABSOLUTE "${CMAKE_INSTALL_INCLUDEDIR}")
  message(STATUS "Disabled, since this prefix cannot be moved: ${installs}")
  set_tests_properties(${installs} PROPERTIES DISABLED ON)
endif()

if(BUILD_SHARED_LIBS)
  gloo_rocm_add_packaging_test(exports
    "NM=${CMAKE_NM}" "OBJDUMP=${CMAKE_OBJDUMP}" "HEADERS=${PROJECT_SOURCE_DIR}/include/gloo_rocm"
    "LIBRARY=$<TARGET_FILE:gloo_rocm>"
    "BENCH=$<$<TARGET_EXISTS:gloo-rocm-bench>:$<TARGET_FILE:gloo-rocm-bench>>"
    "MPI_LIBRARY=$<$<TARGET_EXISTS:gloo_rocm_mpi>:$<TARGET_FILE:gloo_rocm_mpi>>"
    "GPU_LIBRARY=$<$<TARGET_EXISTS:gloo_rocm_hip>:$<TARGET_FILE:gloo_rocm_hip>>")
endif()

list(JOIN GLOO_ROCM_TARGETS "," targets)
if(BUILD_BENCHMARK)
  gloo_rocm_add_packaging_test(info ${project}
    "BENCH=$<TARGET_FILE:gloo-rocm-bench>" "TARGETS=${targets}"
    "PLATFORM=$<$<BOOL:${USE_ROCM}>:HIP>$<$<BOOL:${USE_CUDA}>:CUDA>"
    "HIP_INCLUDE_DIR=${GLOO_ROCM_HIP_INCLUDE_DIR}" "HAS_TLS=$<BOOL:${GLOO_ROCM_HAS_TLS}>"
    "HAS_LIBFABRIC=$<BOOL:${GLOO_ROCM_HAS_FABRIC}>"
    "HAS_LIBUV=$<BOOL:${GLOO_ROCM_HAS_UV}>" "HAS_REDIS=$<BOOL:${GLOO_ROCM_HAS_REDIS}>"
    "HAS_MPI=$<BOOL:${GLOO_ROCM_HAS_MPI}>")
endif()

if(USE_CUDA)
  set(hosts ${CMAKE_CUDA_HOST_COMPILER} ${CUDAHOSTCXX} "${CMAKE_CXX_COMPILER}")
  list(GET hosts 0 host)
  gloo_rocm_add_packaging_test(cuda_configure ${project} "NVCC=${CUDAToolkit_NVCC_EXECUTABLE}"
                               "HOST=${host}")
endif()

if(USE_ROCM)
  gloo_rocm_add_packaging_test(rocm_location ${project})

  # These tests start from the settings that chose this build's ROCm.
  set(rocm "HIP_LIBRARY=${GLOO_ROCM_RUNTIME_LINK}" "NM=${CMAKE_NM}" "OBJDUMP=${CMAKE_OBJDUMP}")
  foreach(name VERSION INCLUDE_DIR LLVM_BIN DEVICE_LIBRARIES)
    list(APPEND rocm "HIP_${name}=${GLOO_ROCM_HIP_${name}}")
  endforeach()
  foreach(name ROCM_PATH HIP_PATH HIP_CLANG_PATH HIP_DEVICE_LIB_PATH HIPCXX)
    list(APPEND rocm "${name}=${${name}}")
  endforeach()
  string(JOIN ":" prefixes ${CMAKE_PREFIX_PATH} $ENV{CMAKE_PREFIX_PATH})
  list(APPEND rocm "HIPFLAGS=${HIPFLAGS} ${CMAKE_HIP_FLAGS}" "CMAKE_PREFIX_PATH=${prefixes}")
  if(CMAKE_HIP_COMPILER)
    list(JOIN CMAKE_HIP_COMPILER " " compiler)
    list(APPEND rocm "HIPCXX=${compiler}")
  endif()
  gloo_rocm_add_packaging_test(rocm_configure ${project} ${rocm})
  gloo_rocm_add_packaging_test(debugging ${project} ${rocm} CONFIGURATIONS Matrix)
  set_tests_properties(packaging.debugging PROPERTIES TIMEOUT 1200)

  add_library(bad_kernels STATIC)
  gloo_rocm_add_kernels(bad_kernels bad_kernels.hip OPTIONS -fdenormal-fp-math=preserve-sign)

  # The tools must be the compiler's own: older tools cannot decode newer GPUs' instructions.
  find_program(GLOO_ROCM_LLVM_OBJDUMP llvm-objdump HINTS ${GLOO_ROCM_HIP_LLVM_BIN} REQUIRED)
  find_program(GLOO_ROCM_LLVM_READELF llvm-readelf HINTS ${GLOO_ROCM_HIP_LLVM_BIN} REQUIRED)
  gloo_rocm_add_packaging_test(code_objects
    "OBJDUMP=${GLOO_ROCM_LLVM_OBJDUMP}" "READELF=${GLOO_ROCM_LLVM_READELF}" "TARGETS=${targets}"
    "LIBRARY=$<TARGET_FILE:gloo_rocm_hip>" "BAD_LIBRARY=$<TARGET_FILE:bad_kernels>")
endif()
