# The toolchain for AMD GPUs. Gpu.cmake says what this file defines.
include("${CMAKE_CURRENT_LIST_DIR}/RocmLocation.cmake")
if(problem)
  return()
endif()

set(GLOO_ROCM_HIP_INCLUDE_DIR "${hip}/include")
set(GLOO_ROCM_HIP_LLVM_BIN "${hip_llvm_bin}")
set(GLOO_ROCM_HIP_DEVICE_LIBRARIES "${device_libraries}")
file(STRINGS "${hip}/include/hip/hip_version.h" numbers
     REGEX "^#define HIP_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM numbers REPLACE "^#define [A-Z_]+ +([0-9]*).*" "\\1")
list(JOIN numbers . GLOO_ROCM_HIP_VERSION)

set(flags --rocm-path=${hip} --hip-version=${GLOO_ROCM_HIP_VERSION})
if(device_libraries)
  list(APPEND flags --rocm-device-lib-path=${device_libraries})
endif()
# Clang searches the system's headers first, which may include another HIP. But if the chosen HIP
# is in the system's directory, naming that directory would break the C++ library's #include_next.
if(NOT EXISTS "${hip}/include/stdlib.h")
  list(APPEND flags -isystem "${hip}/include")
endif()
if(CMAKE_CROSSCOMPILING AND CMAKE_CXX_COMPILER_TARGET)
  list(APPEND flags --target=${CMAKE_CXX_COMPILER_TARGET})
elseif(CMAKE_CROSSCOMPILING)
  list(APPEND flags --target=${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
endif()
if(CMAKE_SYSROOT)
  list(APPEND flags --sysroot=${CMAKE_SYSROOT})
endif()

# CXXFLAGS are not used for device code, because they may have flags that only GCC accepts.
gloo_rocm_read_setting(user_flags HIPFLAGS)
if(DEFINED CMAKE_HIP_FLAGS)
  set(user_flags "${CMAKE_HIP_FLAGS}")
endif()
separate_arguments(user_flags UNIX_COMMAND "${user_flags}")
# These flags come last, to override the user's. Those of the first line keep results identical to
# the CPU's, and those of the second line let GCC link the object. Without the third line, the plan
# kernel hoists so many values out of its loop over phases that gfx9 runs out of scalar registers.
set(fixed_flags -std=c++20 -O3 -fno-fast-math -ffp-contract=off -fno-gpu-flush-denormals-to-zero
    -fno-lto -fno-gpu-rdc -fPIC -fvisibility=hidden -fvisibility-inlines-hidden
    -mllvm -disable-machine-licm)
set(compile ${hip_compiler} -x hip ${flags} ${user_flags})
set(GLOO_ROCM_DEVICE_COMMAND ${with_settings} ${compile} ${fixed_flags})

list(JOIN hip_compiler " " compiler)
if(NOT device_libraries)
  set(device_libraries "left to the compiler, having found none in ${rocm} or among its files")
endif()
set(found "  HIP ${GLOO_ROCM_HIP_VERSION}: ${hip_runtime}\n  Compiler: ${compiler}\n")
string(APPEND found "  Device libraries: ${device_libraries}")

# gloo_rocm_remedy_for_missing_tool(<result> <error> <flag>...): what to install, if compiling with
# these flags failed because the compiler lacks one of its programs, or else empty.
function(gloo_rocm_remedy_for_missing_tool result error)
  set(tool "")
  if(error MATCHES "\"([^\"]+)\" doesn't exist")
    set(tool "${CMAKE_MATCH_1}")
  elseif(error MATCHES "(llvm-link): [^\n]*Producer: ")  # It took the program of an older LLVM.
    set(tool "${CMAKE_MATCH_1}")
  elseif(error MATCHES "posix_spawn failed: No such file")
    # This message names no program, but a dry run shows the missing program without a directory.
    execute_process(COMMAND ${GLOO_ROCM_DEVICE_COMMAND} ${ARGN} "-###" -c /dev/null
                    OUTPUT_VARIABLE commands ERROR_VARIABLE commands)
    if("\n${commands}" MATCHES "\n \"([^\"/]+)\"")
      set(tool "${CMAKE_MATCH_1}")
    endif()
  endif()
  set(${result} "" PARENT_SCOPE)
  set(tools lld clang-offload-bundler llvm-link llvm-spirv)
  set(packages lld clang-tools llvm llvm-spirv)
  foreach(name package IN ZIP_LISTS tools packages)
    if(tool MATCHES "${name}")
      set(${result} "install this clang's ${name} (Debian: ${package}-N)." PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

# Compiling one kernel shows that the parts fit. Every call names an architecture, or hipcc would
# query the GPUs. Every compiler since ROCm 4.3 knows gfx90a.
set(for_one_gpu --offload-arch=gfx90a --cuda-device-only)
list(JOIN numbers ", " numbers)
set(probe "#include <hip/hip_runtime.h>
constexpr int kChosen[] = {${numbers}};
static_assert(HIP_VERSION_MAJOR == kChosen[0] && HIP_VERSION_MINOR == kChosen[1] &&
              HIP_VERSION_PATCH == kChosen[2], \"the headers are those of another HIP\");
__global__ void probe(unsigned* out) { out[blockIdx.x] = threadIdx.x; }
")
gloo_rocm_try_device_command(error "${probe}" ${for_one_gpu})
if(error)
  gloo_rocm_remedy_for_missing_tool(install_tool "${error}" ${for_one_gpu})
  set(without_user_flags "${error}")
  if(user_flags)
    set(GLOO_ROCM_DEVICE_COMMAND ${with_settings} ${hip_compiler} -x hip ${flags} ${fixed_flags})
    gloo_rocm_try_device_command(without_user_flags "${probe}" ${for_one_gpu})
  endif()
  if(NOT without_user_flags)
    string(CONCAT remedy "correct HIPFLAGS or CMAKE_HIP_FLAGS, without which it compiles. A flag "
                  "that is only for the CPU needs -Xarch_host before it.")
  elseif(install_tool)
    set(remedy "${install_tool}")
  elseif(error MATCHES "those of another HIP")
    set(remedy "remove the other HIP from CPATH.")
  elseif(error MATCHES "cannot find ROCm device library")
    set(remedy "set HIP_DEVICE_LIB_PATH, or install them (Debian: rocm-device-libs).")
  elseif(error MATCHES "Producer: |[Ii]nvalid bitcode|Opaque pointers|bitcode header")
    set(remedy "set HIPCXX to the clang++ that these device libraries were built for.")
  elseif(error MATCHES "'(cmath|cstdlib)' file not found|standard C\\+\\+ header")
    set(remedy "install the C++ headers of the newest GCC that is here (Debian: libstdc++-N-dev).")
  else()
    set(remedy "set HIPCXX to the clang++ or hipcc of this release of HIP.")
  endif()
  set(problem "${found}\n  They cannot compile a kernel. The compiler said:\n${error}\n")
  string(APPEND problem "  Fix: ${remedy}")
  return()
endif()

gloo_rocm_read_architectures(GLOO_ROCM_TARGETS CMAKE_HIP_ARCHITECTURES GPU_TARGETS AMDGPU_TARGETS)
find_program(gpu_lister NAMES rocm_agent_enumerator amdgpu-arch NO_CACHE
             HINTS "${rocm}/bin" ${hip_llvm_bin})
if(NOT gpu_lister)
  set(gpu_lister rocm_agent_enumerator)
endif()
gloo_rocm_expand_native(GLOO_ROCM_TARGETS "gfx[1-9][0-9a-f][0-9a-f]+" "${gpu_lister}")

function(gloo_rocm_flags_for_targets result)
  list(TRANSFORM ARGN PREPEND --offload-arch= OUTPUT_VARIABLE flags)
  # Generic targets exist from this version of the format, which clang 19 does not use by itself.
  if(flags MATCHES "-generic" AND NOT user_flags MATCHES "-mcode-object-version")
    list(APPEND flags -mcode-object-version=6)
  endif()
  set(${result} ${flags} PARENT_SCOPE)
endfunction()

# The compiler decides which architecture names are valid, since new GPUs keep appearing.
function(gloo_rocm_try_targets error)
  gloo_rocm_flags_for_targets(flags ${ARGN})
  gloo_rocm_try_device_command(complaint "__attribute__((global)) void probe() {}"
                               --cuda-device-only -nogpuinc ${flags})
  set(${error} "${complaint}" PARENT_SCOPE)
endfunction()

if(GLOO_ROCM_TARGETS STREQUAL "")
  # gfx1036 is the GPU inside Ryzen 7000 and 9000 desktop processors. Few will compute on it, but
  # ROCm 6.4 aborts the process if any visible GPU has no code.
  foreach(name gfx906 gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1036 gfx1100 gfx1101 gfx1151 gfx1200
               gfx1201)
    gloo_rocm_try_targets(error ${name})
    if(NOT error)
      list(APPEND GLOO_ROCM_TARGETS ${name})
    endif()
  endforeach()
endif()
gloo_rocm_try_targets(error ${GLOO_ROCM_TARGETS})
if(error)
  set(refused "")
  foreach(name IN LISTS GLOO_ROCM_TARGETS)
    gloo_rocm_try_targets(alone ${name})
    if(alone)
      list(APPEND refused ${name})
    endif()
  endforeach()
  list(JOIN refused ", " refused)
  if(refused STREQUAL "")
    list(JOIN GLOO_ROCM_TARGETS ", " refused)
    string(PREPEND refused "these together: ")
  endif()
  gloo_rocm_flags_for_targets(flags ${GLOO_ROCM_TARGETS})
  gloo_rocm_remedy_for_missing_tool(remedy "${error}" --cuda-device-only -nogpuinc ${flags})
  if(NOT remedy)
    set(remedy "change GLOO_ROCM_ARCH, or set ROCM_PATH to a later ROCm.")
  endif()
  message(FATAL_ERROR "This ROCm cannot compile for ${refused}.\n${found}\n"
                      "  The compiler said:\n${error}\n  Fix: ${remedy}")
endif()

foreach(config IN LISTS CMAKE_CONFIGURATION_TYPES CMAKE_BUILD_TYPE)
  string(TOUPPER ${config} name)
  if(NOT DEFINED CMAKE_HIP_FLAGS_${name} AND name MATCHES "^(DEBUG|RELWITHDEBINFO)$")
    set(CMAKE_HIP_FLAGS_${name} -g)
  endif()
  separate_arguments(flags UNIX_COMMAND "${CMAKE_HIP_FLAGS_${name}}")
  list(TRANSFORM flags REPLACE ".+" "$<$<CONFIG:${config}>:\\0>")
  list(APPEND compile ${flags})
endforeach()
gloo_rocm_flags_for_targets(targets ${GLOO_ROCM_TARGETS})
set(GLOO_ROCM_DEVICE_COMMAND ${with_settings} ${CMAKE_HIP_COMPILER_LAUNCHER} ${compile}
    ${fixed_flags} ${targets} -Wall -Wextra $<$<BOOL:${GLOO_ROCM_WERROR}>:-Werror>)

# The build may configure again from a shell whose CMAKE_PREFIX_PATH no longer leads here.
if(hip_detected)
  set(GLOO_ROCM_DETECTED_HIP "${hip_detected}" CACHE INTERNAL "")
endif()

set(GLOO_ROCM_RUNTIME_LINK "${hip_runtime}")
add_library(gloo_rocm_hip_runtime INTERFACE IMPORTED)
target_include_directories(gloo_rocm_hip_runtime INTERFACE "${GLOO_ROCM_HIP_INCLUDE_DIR}")
target_compile_definitions(gloo_rocm_hip_runtime INTERFACE __HIP_PLATFORM_AMD__)
target_link_libraries(gloo_rocm_hip_runtime INTERFACE ${GLOO_ROCM_RUNTIME_LINK})

# CMake treats the directories in LIBRARY_PATH as system directories, and gives them no run-time
# path. The system's HIP runtime would then be loaded instead of the chosen runtime.
cmake_path(GET hip_runtime PARENT_PATH directory)
list(REMOVE_ITEM CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES "${directory}")
