# Reads the build's settings from CMake variables and the environment, in any usual spelling.

# gloo_rocm_read_choice(<result> <option> <what>): ON, OFF, or AUTO if the option is unset.
function(gloo_rocm_read_choice result option what)
  set(${option} "${${option}}" CACHE STRING "ON, OFF, or empty to use ${what} if it is found")
  string(STRIP "${${option}}" choice)
  string(TOUPPER "${choice}" choice)
  if(choice MATCHES "^(AUTO)?$")
    set(${result} AUTO PARENT_SCOPE)
  elseif(choice MATCHES "^(ON|YES|Y|TRUE|[1-9][0-9]*)$")
    set(${result} ON PARENT_SCOPE)
  elseif(choice MATCHES "^(OFF|NO|N|FALSE|0|IGNORE|(.*-)?NOTFOUND)$")
    set(${result} OFF PARENT_SCOPE)
  else()
    message(FATAL_ERROR "${option}=${${option}} is not understood. Use ON to require ${what}, OFF "
                        "to do without, or AUTO to use it if it is found.")
  endif()
endfunction()

# gloo_rocm_read_setting(<result> <name>): the CMake variable, else the environment variable.
function(gloo_rocm_read_setting result name)
  string(STRIP "${${name}}" value)
  if(value STREQUAL "")
    string(STRIP "$ENV{${name}}" value)
    if(NOT value STREQUAL "")
      set_property(GLOBAL APPEND PROPERTY GLOO_ROCM_FROM_ENVIRONMENT ${name})
    endif()
  endif()
  set(${result} "${value}" PARENT_SCOPE)
endfunction()

# gloo_rocm_read_directory(<result> <name>): reads a setting as an absolute path.
function(gloo_rocm_read_directory result name)
  gloo_rocm_read_setting(path ${name})
  string(REGEX REPLACE "^[:;]+|[:;]+$" "" path "${path}")
  if(NOT path STREQUAL "")
    get_filename_component(path "${path}" ABSOLUTE)
  endif()
  set(${result} "${path}" PARENT_SCOPE)
endfunction()

# Caches what was read from the environment, since a build may configure again from another shell.
# It is called only after the settings have worked, so that a wrong value is never cached.
function(gloo_rocm_keep_settings)
  get_property(names GLOBAL PROPERTY GLOO_ROCM_FROM_ENVIRONMENT)
  foreach(name IN LISTS names)
    string(STRIP "$ENV{${name}}" value)
    set(${name} "${value}" CACHE STRING "From the environment" FORCE)
  endforeach()
endfunction()

# Keeps what was read so far out of the cache.
function(gloo_rocm_forget_settings)
  set_property(GLOBAL PROPERTY GLOO_ROCM_FROM_ENVIRONMENT "")
endfunction()
