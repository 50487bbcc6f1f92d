# The part of Install.cmake for <gloo/...>. Its files are apart from those of the core.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME gloo_rocm_compat_dev)
set(compat_includedir "${CMAKE_INSTALL_INCLUDEDIR}/gloo_rocm_compat")
set_property(TARGET gloo_rocm_compat APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
install(TARGETS gloo_rocm_compat EXPORT gloo_rocm_compat
        LIBRARY COMPONENT gloo_rocm_compat NAMELINK_COMPONENT gloo_rocm_compat_dev
        INCLUDES DESTINATION "${compat_includedir}")
install(EXPORT gloo_rocm_compat NAMESPACE gloo_rocm:: FILE gloo_rocm-compat-targets.cmake
        DESTINATION "${package}")
set(headers compat/include/gloo "${PROJECT_BINARY_DIR}/compat/include/gloo"
            "${GLOO_ROCM_STUBS}/gloo")
install(DIRECTORY ${headers} DESTINATION "${compat_includedir}")

set(pc_core "")
if(NOT BUILD_SHARED_LIBS)
  set(pc_core "gloo_rocm = ${PROJECT_VERSION}")
endif()
configure_file(cmake/gloo_rocm_compat.pc.in gloo_rocm_compat.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/gloo_rocm_compat.pc"
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

if(NOT GLOO_ROCM_REPLACE_GLOO)
  return()
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME gloo_rocm_as_gloo)
install(DIRECTORY ${headers} TYPE INCLUDE)

# Gloo's names are links, and only for the linker. So a program that was built against Gloo itself,
# and asks for libgloo.so.0, can never load this library by mistake.
set(gloo_libraries gloo)
if(USE_ROCM)
  list(APPEND gloo_libraries gloo_hip)
endif()
if(BUILD_SHARED_LIBS)
  set(suffix "${CMAKE_SHARED_LIBRARY_SUFFIX}")
else()
  set(suffix "${CMAKE_STATIC_LIBRARY_SUFFIX}")
endif()
foreach(library IN LISTS gloo_libraries)
  set(link "${PROJECT_BINARY_DIR}/compat/lib${library}${suffix}")
  file(CREATE_LINK libgloo_rocm_compat${suffix} "${link}" SYMBOLIC)
  install(FILES "${link}" TYPE LIB)
endforeach()

# find_package(Gloo)
configure_package_config_file(cmake/GlooConfig.cmake.in GlooConfig.cmake
                              INSTALL_DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/Gloo"
                              PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(GlooConfigVersion.cmake VERSION 0.5.0
                                 COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/GlooConfig.cmake" "${PROJECT_BINARY_DIR}/GlooConfigVersion.cmake"
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/Gloo")
