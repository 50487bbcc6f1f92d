# The language, warnings and visibility that all of the project's own targets share.
find_package(Threads REQUIRED)

# Only the tests of RCCL's API have C sources.
if(BUILD_TEST AND BUILD_RCCL_COMPAT)
  enable_language(C)
endif()

function(gloo_rocm_configure_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE "${gloo_rocm_SOURCE_DIR}/include"
                                               "${gloo_rocm_SOURCE_DIR}")
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion
                         -Wno-sign-conversion $<$<BOOL:${GLOO_ROCM_WERROR}>:-Werror>)
  target_link_libraries(${target} PRIVATE Threads::Threads)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    CXX_SCAN_FOR_MODULES OFF
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    POSITION_INDEPENDENT_CODE ON
    UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# In a unity build, compiles each folder of the target as one file. Private names then need to
# differ only within a folder.
function(gloo_rocm_unite_by_folder target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    set_source_files_properties("${source}" TARGET_DIRECTORY ${target}
                                PROPERTIES UNITY_GROUP ${name})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()
