# The part of Install.cmake for RCCL's API. Every file with a name of RCCL's goes into a directory
# that no compiler, linker or loader searches unasked.
set(rccl_libdir "${CMAKE_INSTALL_LIBDIR}/gloo_rocm")
set(rccl_includedir "${CMAKE_INSTALL_INCLUDEDIR}/gloo_rocm_rccl")
get_target_property(rccl_name gloo_rocm_rccl OUTPUT_NAME)
get_target_property(rccl_soname gloo_rocm_rccl GLOO_ROCM_SONAME)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME gloo_rocm_rccl)
# A shared core is one level up. A static core is inside, and brings its dependencies.
if(BUILD_SHARED_LIBS)
  set_property(TARGET gloo_rocm_rccl APPEND PROPERTY INSTALL_RPATH "$ORIGIN/..")
else()
  set_target_properties(gloo_rocm_rccl PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
install(TARGETS gloo_rocm_rccl LIBRARY DESTINATION "${rccl_libdir}" COMPONENT gloo_rocm_rccl
        NAMELINK_COMPONENT gloo_rocm_rccl_dev)
install(FILES "${PROJECT_BINARY_DIR}/rccl/libgloo_rocm_rccl.so" DESTINATION "${rccl_libdir}")

set(from_bindir "${CMAKE_INSTALL_FULL_LIBDIR}/gloo_rocm")
if(NOT IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}")
  file(RELATIVE_PATH from_bindir "${CMAKE_INSTALL_FULL_BINDIR}" "${from_bindir}")
endif()
gloo_rocm_write_launcher("${PROJECT_BINARY_DIR}/rccl/to_install/gloo-rocm-run" "${from_bindir}")
install(PROGRAMS "${PROJECT_BINARY_DIR}/rccl/to_install/gloo-rocm-run" TYPE BIN)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME gloo_rocm_rccl_dev)
install(DIRECTORY rccl/include/rccl DESTINATION "${rccl_includedir}")
if(USE_CUDA)
  install(FILES rccl/include/nccl.h DESTINATION "${rccl_includedir}")
endif()

# find_package(gloo_rocm_rccl). An exported target would need the core's package, which is for C++.
if(IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}")
  set(rccl_prefix "${CMAKE_INSTALL_PREFIX}")
else()
  file(RELATIVE_PATH rccl_prefix "/${package}_rccl" "/")
endif()
configure_file(cmake/gloo_rocm_rccl-config.cmake.in gloo_rocm_rccl-config.cmake @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/gloo_rocm_rccl-config.cmake" DESTINATION "${package}_rccl")
install(FILES "${PROJECT_BINARY_DIR}/gloo_rocm-config-version.cmake" DESTINATION "${package}_rccl"
        RENAME gloo_rocm_rccl-config-version.cmake)

# The first run-time path follows a moved prefix, but leads through the directory pkgconfig. The
# second serves a machine that lacks the development files, and so perhaps that directory.
string(REGEX REPLACE "([ '])" "\\\\\\1" pc_fixed_libdir "${CMAKE_INSTALL_FULL_LIBDIR}")
configure_file(cmake/gloo_rocm_rccl.pc.in gloo_rocm_rccl.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/gloo_rocm_rccl.pc"
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
