# Stands in for Gloo in a project that adds Gloo's sources with add_subdirectory.

# A checkout in a directory named gloo has replaced Gloo's sources, so it takes Gloo's defaults.
macro(gloo_rocm_take_gloos_defaults)
  if(NOT PROJECT_IS_TOP_LEVEL AND PROJECT_SOURCE_DIR MATCHES "/gloo$" AND
     NOT DEFINED GLOO_ROCM_REPLACE_GLOO)
    set(GLOO_ROCM_REPLACE_GLOO ON)
    if(USE_IBVERBS AND NOT DEFINED USE_LIBFABRIC)
      set(USE_LIBFABRIC AUTO)
    endif()
    foreach(option BUILD_SHARED_LIBS USE_CUDA USE_LIBFABRIC USE_LIBUV USE_MPI USE_REDIS USE_ROCM
                   USE_TCP_OPENSSL_LINK)
      if(NOT DEFINED ${option})
        set(${option} OFF)
      endif()
    endforeach()
  endif()
endmacro()

# Defines Gloo's targets. Definitions that the project puts on `gloo`, such as the choice of
# libstdc++'s ABI, reach the targets of all folders that are added after this call.
function(gloo_rocm_add_gloos_targets)
  add_subdirectory(gloo)
  file(CONFIGURE OUTPUT gloo/empty.cc CONTENT "// The code is in the libraries that gloo links.\n")
  target_sources(gloo PRIVATE "${PROJECT_BINARY_DIR}/gloo/empty.cc")
  target_link_libraries(gloo PUBLIC gloo_rocm_compat)
  add_compile_definitions($<TARGET_PROPERTY:gloo,COMPILE_DEFINITIONS>)
  if(USE_ROCM)
    add_library(gloo_hip ALIAS gloo)
  endif()
endfunction()

# The whole build of a further copy of the checkout, which Horovod adds for each further C++ ABI.
# The first copy has taken the names of all other targets, so this copy's renamed target compiles
# the first copy's sources again by itself, without GPU support.
function(gloo_rocm_add_renamed_target)
  find_package(Threads REQUIRED)
  add_subdirectory(gloo)
  get_directory_property(target DIRECTORY gloo BUILDSYSTEM_TARGETS)
  gloo_rocm_configure_target(${target})
  foreach(part gloo_rocm_objects gloo_rocm_hip_loader gloo_rocm_compat)
    get_target_property(directory ${part} SOURCE_DIR)
    get_target_property(sources ${part} SOURCES)
    list(TRANSFORM sources PREPEND "${directory}/" REGEX "^[^/]")
    target_sources(${target} PRIVATE ${sources})
    target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:${part},INCLUDE_DIRECTORIES>)
    set(definitions $<TARGET_PROPERTY:${part},COMPILE_DEFINITIONS>)
    set(definitions $<FILTER:${definitions},INCLUDE,^GLOO_ROCM_>)
    target_compile_definitions(${target} PRIVATE $<FILTER:${definitions},EXCLUDE,^GLOO_ROCM_HIP_LI>)
  endforeach()
  gloo_rocm_unite_by_folder(${target})

  # The vector kernels use nothing that differs between the ABIs.
  get_target_property(kernels gloo_rocm_objects INTERFACE_SOURCES)
  target_sources(${target} PRIVATE ${kernels})
  get_property(libraries GLOBAL PROPERTY GLOO_ROCM_FEATURE_LIBRARIES)
  target_link_libraries(${target} PRIVATE ${libraries})
  target_include_directories(${target} INTERFACE
                             $<TARGET_PROPERTY:gloo_rocm_compat,INTERFACE_INCLUDE_DIRECTORIES>)
  set_target_properties(${target} PROPERTIES INTERFACE_COMPILE_FEATURES cxx_std_14)
endfunction()
