# The library with RCCL's C API. It uses only the public API and generic code of support/. The tests
# also link these objects to a fake GPU.
add_library(gloo_rocm_rccl_objects OBJECT
  call.cc collectives.cc communicators.cc errors.cc gpu.cc group.cc job.cc launch.cc memory.cc
  rank.cc settings.cc unsupported.cc)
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
set_target_properties(gloo_rocm_rccl PROPERTIES EXPORT_NAME rccl OUTPUT_NAME rccl SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/rccl")
if(USE_CUDA)
  set_target_properties(gloo_rocm_rccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2)
endif()
gloo_rocm_export_only(gloo_rocm_rccl nccl* pnccl* msccl* _Z12ncclCommDump*)

# Profilers wrap a function, and call its twin whose name starts with a p.
file(STRINGS include/rccl/rccl.h functions REGEX "^(ncclResult_t|const char\\*) nccl")
string(REGEX MATCHALL "nccl[A-Za-z]+\\(" functions "${functions}")
list(TRANSFORM functions REPLACE "(.*)\\(" "LINKER:--defsym=p\\1=\\1")
target_link_options(gloo_rocm_rccl PRIVATE ${functions})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/rccl/rccl.h)
