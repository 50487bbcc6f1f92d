# Reads the list of GPU architectures to build for, as users and packagers spell it.

# gloo_rocm_read_architectures(<result> <fallback variable>...)
#
# Takes the list from the first of these that is set: GLOO_ROCM_ARCH, the environment variable of
# that name, the fallback variables, and their environment variables. Otherwise the list is empty.
function(gloo_rocm_read_architectures result)
  if(NOT DEFINED GLOO_ROCM_ARCH AND DEFINED ENV{GLOO_ROCM_ARCH})
    gloo_rocm_read_setting(GLOO_ROCM_ARCH GLOO_ROCM_ARCH)
  endif()
  set(source "")
  foreach(variable GLOO_ROCM_ARCH ${ARGN})
    if(source STREQUAL "" AND DEFINED ${variable})
      set(source ${variable})
    endif()
  endforeach()
  foreach(variable ${ARGN})
    if(source STREQUAL "" AND NOT "$ENV{${variable}}" STREQUAL "")
      gloo_rocm_read_setting(${variable} ${variable})
      set(source ${variable})
    endif()
  endforeach()

  string(TOLOWER "${${source}}" names)
  string(REGEX MATCHALL "[^;, \t\r\n\"']+" names "${names}")
  if(names STREQUAL "" AND NOT source STREQUAL "")
    message(FATAL_ERROR "${source}=\"${${source}}\" names no GPU architecture. Name some, or "
                        "remove the setting (cmake -U ${source}) to get the usual ones.")
  endif()
  list(REMOVE_DUPLICATES names)
  set(${result} "${names}" PARENT_SCOPE)
endfunction()

# gloo_rocm_expand_native(<list> <regex> <command>...)
#
# Replaces "native" in the list with what matches <regex> in the command's output. No other step of
# configuring touches a GPU.
function(gloo_rocm_expand_native list regex)
  if(NOT "native" IN_LIST ${list})
    return()
  endif()
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_QUIET)
  string(REGEX MATCHALL "${regex}" found "${output}")
  if(failed OR NOT found)
    message(FATAL_ERROR "The architecture \"native\" needs a GPU, and ${ARGV2} reports none. "
                        "Name the architectures in GLOO_ROCM_ARCH.")
  endif()
  list(APPEND ${list} ${found})
  list(REMOVE_ITEM ${list} native)
  list(REMOVE_DUPLICATES ${list})
  set(${list} "${${list}}" PARENT_SCOPE)
endfunction()
