# What `cmake --install` installs. Any directory may be absolute, and is then used as it is.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The one library that users link. A static one brings along all that it needs, the GPU library and
# its runtime too; a shared one loads those two at run time.
set(exported gloo_rocm)
set(pc_libs "")
if(NOT BUILD_SHARED_LIBS)
  get_property(pc_libs GLOBAL PROPERTY GLOO_ROCM_FEATURE_LIBRARIES)
  target_link_libraries(gloo_rocm INTERFACE "$<INSTALL_INTERFACE:${pc_libs}>")
  list(APPEND pc_libs -pthread)
  if(GLOO_ROCM_HAS_GPU)
    list(APPEND exported gloo_rocm_hip)
    list(PREPEND pc_libs -lgloo_rocm_hip ${GLOO_ROCM_RUNTIME_LINK})
    target_link_libraries(gloo_rocm INTERFACE $<INSTALL_INTERFACE:gloo_rocm_hip>)
    target_link_libraries(gloo_rocm_hip INTERFACE "$<INSTALL_INTERFACE:${GLOO_ROCM_RUNTIME_LINK}>")
  endif()
elseif(GLOO_ROCM_HAS_GPU)
  set_target_properties(gloo_rocm_hip PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS gloo_rocm_hip LIBRARY NAMELINK_SKIP)
endif()
install(TARGETS ${exported} EXPORT gloo_rocm INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/gloo_rocm TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

if(TARGET gloo-rocm-bench)
  file(RELATIVE_PATH libdir "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_property(TARGET gloo-rocm-bench APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${libdir}")
  install(TARGETS gloo-rocm-bench)
endif()

# find_package(gloo_rocm)
set(package "${CMAKE_INSTALL_LIBDIR}/cmake/gloo_rocm")
write_basic_package_version_file(gloo_rocm-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT gloo_rocm NAMESPACE gloo_rocm:: FILE gloo_rocm-targets.cmake
        DESTINATION "${package}")
install(FILES cmake/gloo_rocm-config.cmake "${PROJECT_BINARY_DIR}/gloo_rocm-config-version.cmake"
        DESTINATION "${package}")

# pkg-config gloo_rocm. The file finds the prefix from its own place, so the prefix can move.
if(IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}")
  set(pc_prefix "${CMAKE_INSTALL_PREFIX}")
else()
  file(RELATIVE_PATH up "/${CMAKE_INSTALL_LIBDIR}/pkgconfig" "/")
  string(REGEX REPLACE "/$" "" pc_prefix "\${pcfiledir}/${up}")
endif()
cmake_path(APPEND pc_libdir "\${prefix}" "${CMAKE_INSTALL_LIBDIR}")
cmake_path(APPEND pc_includedir "\${prefix}" "${CMAKE_INSTALL_INCLUDEDIR}")
list(JOIN pc_libs " " pc_libs)
configure_file(cmake/gloo_rocm.pc.in gloo_rocm.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/gloo_rocm.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
