# Finds the parts of ROCm. Each comes from its own setting, else from ROCM_PATH, else from one
# installation that is detected. A setting that is wrong is never replaced by a guess.
#
# Sets `problem` if a part is missing, `chosen` to the settings that were given, and otherwise:
#   rocm              the installation
#   hip               the prefix of HIP's headers and runtime, often the same
#   hip_detected      the prefix that was detected, unless a setting named the installation
#   hip_runtime       libamdhip64
#   hip_compiler      hipcc or clang++, and any arguments that came with it
#   hip_clang_path    HIP_CLANG_PATH, or empty
#   hip_llvm_bin      the directory of the compiler's own LLVM tools
#   device_libraries  their directory, or empty to leave them to the compiler and its flags

set(header include/hip/hip_runtime_api.h)
set(libdirs lib lib64)
if(CMAKE_LIBRARY_ARCHITECTURE)
  list(APPEND libdirs lib/${CMAKE_LIBRARY_ARCHITECTURE})
endif()
set(bitcode_dirs . ${libdirs} lib/llvm)
list(TRANSFORM bitcode_dirs APPEND /amdgcn/bitcode)
set(private_clangs llvm/bin/clang++ lib/llvm/bin/clang++ lib64/rocm/llvm/bin/clang++)
set(other_clangs bin/amdclang++ bin/clang++)

# hipcc, hipconfig and clang all read these variables, so they get only the values chosen here.
set(without_settings "${CMAKE_COMMAND}" -E env --unset=ROCM_PATH --unset=HIP_PATH
    --unset=HIP_CLANG_PATH --unset=HIP_DEVICE_LIB_PATH --unset=HIP_ROCCLR_HOME HIP_PLATFORM=amd)

# gloo_rocm_first_under(<result> <prefix> <relative path>...): the first existing path, or empty.
function(gloo_rocm_first_under result prefix)
  set(${result} "" PARENT_SCOPE)
  foreach(path IN LISTS ARGN)
    if(NOT prefix STREQUAL "" AND EXISTS "${prefix}/${path}")
      get_filename_component(path "${prefix}/${path}" ABSOLUTE)
      set(${result} "${path}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

# gloo_rocm_ask_for_directory(<result> <regex> <command>...): the directory that the regex's group
# matches in the command's output, or empty.
function(gloo_rocm_ask_for_directory result regex)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output ERROR_VARIABLE remarks)
  set(${result} "" PARENT_SCOPE)
  if("${output}\n${remarks}" MATCHES "${regex}")
    get_filename_component(path "${CMAKE_MATCH_1}" ABSOLUTE)
    if(IS_DIRECTORY "${path}")
      set(${result} "${path}" PARENT_SCOPE)
    endif()
  endif()
endfunction()
set(first_line "^(/[^\r\n]*)")

# gloo_rocm_report_missing(<what> <where> <remedy>)
function(gloo_rocm_report_missing what where remedy)
  list(JOIN what ", " what)
  list(JOIN where ", " where)
  set(problem "  Looked for: ${what}\n  In: ${where}\n  Fix: ${remedy}" PARENT_SCOPE)
endfunction()

# The settings.
set(chosen "")
set(rocm_setting ROCM_PATH)
if(CMAKE_HIP_COMPILER_ROCM_ROOT)
  set(rocm_setting CMAKE_HIP_COMPILER_ROCM_ROOT)
endif()
set(settings ${rocm_setting} HIP_PATH HIP_CLANG_PATH HIP_DEVICE_LIB_PATH)
set(parts rocm hip hip_clang_path device_libraries)
foreach(setting part IN ZIP_LISTS settings parts)
  gloo_rocm_read_directory(${part} ${setting})
  if(${part})
    list(APPEND chosen ${setting})
    if(NOT IS_DIRECTORY "${${part}}")
      set(problem "  ${setting}=${${part}} is not a directory.\n  Fix: correct or unset it.")
      return()
    endif()
  endif()
endforeach()
# ROCm 5 has a directory hip, whose files only forward to those above it.
if(hip MATCHES "^(.+)/hip$" AND EXISTS "${hip}/../${header}")
  set(hip "${CMAKE_MATCH_1}")
endif()

set(hip_compiler "")
set(compiler_setting CMAKE_HIP_COMPILER)
string(STRIP "${CMAKE_HIP_COMPILER}" words)
if(NOT words)
  set(compiler_setting HIPCXX)
  gloo_rocm_read_setting(words HIPCXX)
endif()
if(words)
  list(APPEND chosen ${compiler_setting})
  if(NOT words MATCHES ";" AND NOT EXISTS "${words}")
    separate_arguments(words UNIX_COMMAND "${words}")
  endif()
  list(POP_FRONT words name)
  find_program(hip_program "${name}" HINTS ${hip_clang_path} ${rocm} ${hip} NO_CACHE
               PATH_SUFFIXES bin llvm/bin lib/llvm/bin NO_CMAKE_FIND_ROOT_PATH)
  if(NOT hip_program)
    gloo_rocm_report_missing("${name}" "HIP_CLANG_PATH;ROCM_PATH;HIP_PATH;PATH"
                             "set ${compiler_setting} to the path of a clang++ or hipcc.")
    return()
  endif()
  set(hip_compiler "${hip_program}" ${words})
elseif(hip_clang_path)
  set(names clang++ clang bin/clang++)
  gloo_rocm_first_under(hip_compiler "${hip_clang_path}" ${names})
  if(NOT hip_compiler)
    gloo_rocm_report_missing("${names}" "${hip_clang_path}"
                             "set HIP_CLANG_PATH to the directory of ROCm's clang++.")
    return()
  endif()
  cmake_path(GET hip_compiler PARENT_PATH hip_clang_path)
endif()

# The installation. HIP_PATH counts as an installation if it has a compiler's files, and otherwise
# only as a runtime.
set(compiler_files ${bitcode_dirs} ${private_clangs} ${other_clangs})
gloo_rocm_first_under(is_whole "${hip}" ${compiler_files})
if(NOT rocm AND (is_whole OR (hip AND hip_clang_path AND device_libraries)))
  set(rocm "${hip}")
endif()
if(NOT rocm)
  set(prefixes "")
  if(hip_compiler)
    # The compiler may be a wrapper script whose path says nothing, so the compiler is asked.
    gloo_rocm_ask_for_directory(prefixes "Found HIP installation: ([^\n]*), version"
                                ${without_settings} ${hip_compiler} --offload-arch=gfx90a -v -c)
  endif()
  cmake_path(CONVERT "$ENV{CMAKE_PREFIX_PATH}" TO_CMAKE_PATH_LIST from_environment)
  find_program(GLOO_ROCM_HIPCONFIG hipconfig NO_CMAKE_PATH NO_CMAKE_ENVIRONMENT_PATH
               NO_CMAKE_SYSTEM_PATH)
  mark_as_advanced(GLOO_ROCM_HIPCONFIG)
  set(configured "")
  if(GLOO_ROCM_HIPCONFIG)
    set(hipconfig ${without_settings} "${GLOO_ROCM_HIPCONFIG}")
    gloo_rocm_ask_for_directory(configured "${first_line}" ${hipconfig} --path)
  endif()
  file(GLOB releases "${CMAKE_SYSROOT}/opt/rocm-[0-9]*")
  list(SORT releases COMPARE NATURAL ORDER DESCENDING)
  list(APPEND prefixes ${CMAKE_PREFIX_PATH} ${from_environment} ${GLOO_ROCM_DETECTED_HIP}
       ${configured} /opt/rocm ${releases} /usr/local /usr)
  list(REMOVE_DUPLICATES prefixes)

  find_path(hip_detected ${header} PATHS ${prefixes} NO_DEFAULT_PATH NO_CACHE)
  if(hip_detected)
    get_filename_component(rocm "${hip_detected}" ABSOLUTE)
  elseif(hip)
    set(rocm "${hip}")
  else()
    gloo_rocm_report_missing("${header}" "${prefixes};the prefix of a hipconfig on PATH"
                             "set ROCM_PATH, or install HIP (Debian: hipcc libamdhip64-dev).")
    return()
  endif()
  if(NOT hip)
    set(hip "${rocm}")
  endif()
  if(rocm STREQUAL configured)
    gloo_rocm_ask_for_directory(root "${first_line}" ${hipconfig} --rocmpath)
    gloo_rocm_first_under(is_whole "${root}" ${compiler_files})
    if(is_whole)
      set(rocm "${root}")
    endif()
  endif()
elseif(NOT hip)
  set(hip "${rocm}")
endif()

# The runtime.
list(TRANSFORM libdirs APPEND /libamdhip64.so OUTPUT_VARIABLE runtimes)
foreach(names IN ITEMS "${header}" include/hip/hip_version.h "${runtimes}")
  gloo_rocm_first_under(hip_runtime "${hip}" ${names})
  if(NOT hip_runtime)
    gloo_rocm_report_missing("${names}" "${hip}"
      "install HIP's development files there (Debian: libamdhip64-dev), or set HIP_PATH to them.")
    return()
  endif()
endforeach()

# The compiler. Only a distribution's hipcc or hipconfig knows where its clang is.
if(NOT hip_compiler)
  gloo_rocm_first_under(hip_compiler "${rocm}" ${private_clangs} bin/hipcc)
endif()
foreach(prefix "${rocm}" "${hip}")
  if(NOT hip_compiler AND EXISTS "${prefix}/bin/hipconfig")
    gloo_rocm_ask_for_directory(directory "${first_line}" ${without_settings} "ROCM_PATH=${rocm}"
                                "${prefix}/bin/hipconfig" --hipclangpath)
    gloo_rocm_first_under(hip_compiler "${directory}" clang++)
  endif()
endforeach()
if(NOT hip_compiler)
  gloo_rocm_first_under(hip_compiler "${rocm}" ${other_clangs})
endif()
if(NOT hip_compiler)
  gloo_rocm_report_missing("${private_clangs};bin/hipcc;bin/hipconfig;${other_clangs}" "${rocm}"
                           "install the compiler there (Debian: hipcc), or set HIPCXX to it.")
  return()
endif()

set(with_settings ${without_settings} "ROCM_PATH=${rocm}" "HIP_PATH=${hip}")
if(hip_clang_path)
  list(APPEND with_settings "HIP_CLANG_PATH=${hip_clang_path}")
endif()
set(dry_run ${with_settings} ${hip_compiler} "-###" --offload-arch=gfx90a -x c++ -E /dev/null)
gloo_rocm_ask_for_directory(resources "\"-resource-dir\" \"([^\"]*)" ${dry_run})
gloo_rocm_ask_for_directory(hip_llvm_bin "\"([^\"]*)/[^\"/]*\" \"-cc1\"" ${dry_run})

# The device libraries. The compiler's own copy comes first, since it is sure to fit.
list(TRANSFORM bitcode_dirs APPEND /ocml.bc OUTPUT_VARIABLE names)
if(device_libraries)
  gloo_rocm_first_under(library "${device_libraries}" ocml.bc ${names})
  if(NOT library)
    gloo_rocm_report_missing(ocml.bc "${device_libraries}"
                             "set HIP_DEVICE_LIB_PATH to ROCm's directory amdgcn/bitcode.")
    return()
  endif()
else()
  gloo_rocm_first_under(library "${resources}" ${names})
  if(NOT library)
    gloo_rocm_first_under(library "${rocm}" ${names})
  endif()
endif()
cmake_path(GET library PARENT_PATH device_libraries)
