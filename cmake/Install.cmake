# What `cmake --install` installs. Any directory may be absolute, and is then used as it is.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Each library is a component of its own name, and <name>_dev has its development files.
# A rule that names no component belongs to the default component, which later sections change.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME gloo_rocm_dev)

# Users link only the core library. A static core brings along all its dependencies, including the
# GPU library and the GPU runtime. A shared core loads the GPU library at run time.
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
  install(TARGETS gloo_rocm_hip LIBRARY COMPONENT gloo_rocm_hip NAMELINK_SKIP)
endif()
install(TARGETS ${exported} EXPORT gloo_rocm
        LIBRARY COMPONENT gloo_rocm NAMELINK_COMPONENT gloo_rocm_dev
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/gloo_rocm TYPE INCLUDE PATTERN mpi.h EXCLUDE)
install(FILES LICENSE TYPE DOC COMPONENT gloo_rocm_doc)

if(TARGET gloo-rocm-bench)
  file(RELATIVE_PATH libdir "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_property(TARGET gloo-rocm-bench APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${libdir}")
  set_target_properties(gloo-rocm-bench PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS gloo-rocm-bench COMPONENT gloo_rocm_bench)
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

# The MPI library has files of its own, so a distribution can put them in another package or prefix.
if(GLOO_ROCM_HAS_MPI)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME gloo_rocm_mpi_dev)
  set_property(TARGET gloo_rocm_mpi APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
  set_target_properties(gloo_rocm_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS gloo_rocm_mpi EXPORT gloo_rocm_mpi
          LIBRARY COMPONENT gloo_rocm_mpi NAMELINK_COMPONENT gloo_rocm_mpi_dev
          INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(FILES include/gloo_rocm/mpi.h DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/gloo_rocm")
  install(EXPORT gloo_rocm_mpi NAMESPACE gloo_rocm:: FILE gloo_rocm_mpi-targets.cmake
          DESTINATION "${package}_mpi")
  install(FILES cmake/gloo_rocm_mpi-config.cmake DESTINATION "${package}_mpi")
  install(FILES "${PROJECT_BINARY_DIR}/gloo_rocm-config-version.cmake" DESTINATION "${package}_mpi"
          RENAME gloo_rocm_mpi-config-version.cmake)

  # MPIs share no pkg-config name and no binary interface, so the file lists this MPI's flags.
  list(TRANSFORM MPI_CXX_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE pc_mpi_cflags)
  list(TRANSFORM MPI_CXX_COMPILE_DEFINITIONS PREPEND -D OUTPUT_VARIABLE definitions)
  string(JOIN " " pc_mpi_cflags ${pc_mpi_cflags} ${definitions} ${MPI_CXX_COMPILE_OPTIONS})
  string(JOIN " " pc_mpi_libs ${MPI_CXX_LINK_FLAGS} ${MPI_CXX_LIBRARIES})
  configure_file(cmake/gloo_rocm_mpi.pc.in gloo_rocm_mpi.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/gloo_rocm_mpi.pc"
          DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endif()

if(BUILD_GLOO_COMPAT)
  include("${CMAKE_CURRENT_LIST_DIR}/InstallCompat.cmake")
endif()
if(BUILD_RCCL_COMPAT)
  include("${CMAKE_CURRENT_LIST_DIR}/InstallRccl.cmake")
endif()
