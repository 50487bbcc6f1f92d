# Compiles device code for either vendor. One custom command replaces CMake's HIP and CUDA
# languages: before CMake 3.27 the HIP language cannot find Debian's ROCm, and it makes clang link
# GCC's objects.

# gloo_rocm_add_kernels(<target> <file.hip> [DEFER_REGISTRATION] [OPTIONS <flag>...])
#
# Compiles the file with the target's include directories and definitions, and adds the object and
# the GPU runtime to the target.
#
# HIP 5.2 aborts the process if the registered code has no kernels for a visible GPU, and clang
# registers code from a static constructor. In an AMD build, DEFER_REGISTRATION moves the file's
# constructors to the section gloo_rocm_hip_init. The target calls them after checking the GPUs.
function(gloo_rocm_add_kernels target source)
  cmake_parse_arguments(PARSE_ARGV 2 arg DEFER_REGISTRATION "" OPTIONS)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET source FILENAME name)
  set(object ${target}.${name}.o)  # Relative, because nvcc does not escape it in the depfile.
  set(includes "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>")
  set(definitions "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")

  set(defer "")
  if(arg_DEFER_REGISTRATION AND USE_ROCM)
    # The flags make the section plain data, or gold would still run its constructors. Defining the
    # start symbol here stops lld's --gc-sections from dropping the section.
    set(init gloo_rocm_hip_init)
    set(defer
      COMMAND "${CMAKE_OBJCOPY}" --rename-section .init_array=${init},alloc,data,contents ${object}
      COMMAND "${CMAKE_OBJCOPY}" --add-symbol __start_${init}=${init}:0,global ${object})
    target_compile_definitions(${target} PRIVATE GLOO_ROCM_DEFERRED_REGISTRATION)
  endif()

  add_custom_command(
    OUTPUT ${object}
    COMMAND ${GLOO_ROCM_DEVICE_COMMAND} ${arg_OPTIONS}
            "$<$<BOOL:${includes}>:-I$<JOIN:${includes},;-I>>"
            "$<$<BOOL:${definitions}>:-D$<JOIN:${definitions},;-D>>"
            -MD -MF ${object}.d -c "${source}" -o ${object}
    ${defer}
    DEPENDS "${source}"
    DEPFILE ${object}.d
    COMMENT "Building GPU object ${name} of ${target}"
    COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${object}")
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:gloo_rocm_hip_runtime>)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()
