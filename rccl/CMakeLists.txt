# The library with RCCL's C API. It uses only the public API and generic code of support/. The tests
# also link these objects to a fake GPU.
add_library(gloo_rocm_rccl_objects OBJECT
  call.cc clusters.cc collectives.cc communicators.cc errors.cc gpu.cc group.cc job.cc launch.cc
  memory.cc rank.cc settings.cc unsupported.cc)
gloo_rocm_configure_target(gloo_rocm_rccl_objects)

# Programs load it in place of another library, so it is shared even in a static build.
add_library(gloo_rocm_rccl SHARED $<TARGET_OBJECTS:gloo_rocm_rccl_objects>)
add_library(gloo_rocm::rccl ALIAS gloo_rocm_rccl)
target_include_directories(gloo_rocm_rccl PUBLIC
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(gloo_rocm_rccl PRIVATE gloo_rocm $<TARGET_NAME_IF_EXISTS:gloo_rocm_hidden>
                                             Threads::Threads)

# Its threads outlive a call, and its own calls must not reach another library with these names.
target_link_options(gloo_rocm_rccl PRIVATE LINKER:--as-needed LINKER:-z,nodelete
                    LINKER:-Bsymbolic-functions)

# In a directory of its own, so that no program finds it unasked.
set(name rccl)
set(version 1)
if(USE_CUDA)
  set(name nccl)
  set(version 2)
endif()
set(soname lib${name}.so.${version})
set_target_properties(gloo_rocm_rccl PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                      GLOO_ROCM_SONAME ${soname}
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/rccl")
gloo_rocm_export_only(gloo_rocm_rccl nccl* pnccl* msccl* _Z12ncclCommDump*)

# Profilers wrap a function, and call its twin whose name starts with a p.
file(STRINGS include/rccl/rccl.h functions REGEX "^(ncclResult_t|void|const char\\*) nccl")
string(REGEX MATCHALL "nccl[A-Za-z]+\\(" functions "${functions}")
list(TRANSFORM functions REPLACE "(.*)\\(" "LINKER:--defsym=p\\1=\\1")
target_link_options(gloo_rocm_rccl PRIVATE ${functions})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/rccl/rccl.h)

# gloo_rocm_write_launcher(<file> <directory>): writes gloo-rocm-run for the library in the
# directory, which is absolute or relative to the script.
function(gloo_rocm_write_launcher file directory)
  get_target_property(soname gloo_rocm_rccl GLOO_ROCM_SONAME)
  string(REPLACE "'" "'\\''" directory "${directory}")
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/gloo-rocm-run.sh" "${file}" @ONLY)
endfunction()
gloo_rocm_write_launcher("${PROJECT_BINARY_DIR}/gloo-rocm-run" rccl)

# The launcher preloads the library by this second name if its path has a space.
file(CREATE_LINK ${soname} "${PROJECT_BINARY_DIR}/rccl/libgloo_rocm_rccl.so" SYMBOLIC)
