# The Python package's extension module. pip builds it through pyproject.toml.
#
# It has the library inside, so a wheel needs no other file of this project's. It takes PyTorch's
# headers and libraries directly, since PyTorch's CMake package would bring in the GPU toolchains.
Python_add_library(gloo_rocm_python MODULE WITH_SOABI
  backend/backend.cc backend/bootstrap.cc backend/call_queues.cc backend/callback_order.cc
  backend/callback_threads.cc backend/calls.cc backend/errors.cc backend/flight_recorder.cc
  backend/group.cc backend/group_name.cc
  backend/interpreter.cc backend/module.cc backend/monitored_barrier.cc backend/operands.cc
  backend/queued_work.cc backend/reconfigure.cc backend/region.cc backend/runner.cc
  backend/sparse.cc backend/status.cc backend/storage_hold.cc backend/streams.cc
  backend/tensor_work.cc)
gloo_rocm_configure_target(gloo_rocm_python)
target_include_directories(gloo_rocm_python SYSTEM PRIVATE ${GLOO_ROCM_TORCH_INCLUDE_DIRS})
target_link_libraries(gloo_rocm_python PRIVATE gloo_rocm_objects gloo_rocm_hip_loader
                                               ${GLOO_ROCM_TORCH_LIBRARIES})
# Some overrides cannot be marked, because older releases of PyTorch lack the function.
target_compile_options(gloo_rocm_python PRIVATE
                       $<$<CXX_COMPILER_ID:Clang>:-Wno-inconsistent-missing-override>)
gloo_rocm_export_only(gloo_rocm_python PyInit__backend)

# PyTorch's headers take most of the time, so they are read once. `import torch` has loaded its
# libraries before this module needs them.
set_target_properties(gloo_rocm_python PROPERTIES
  OUTPUT_NAME _backend
  UNITY_BUILD ON
  INSTALL_RPATH_USE_LINK_PATH ON)

file(CONFIGURE OUTPUT _built_for.txt CONTENT "${GLOO_ROCM_TORCH_IDENTITY}\n" @ONLY)
install(TARGETS gloo_rocm_python LIBRARY DESTINATION gloo_rocm COMPONENT python EXCLUDE_FROM_ALL)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/_built_for.txt" DESTINATION gloo_rocm
        COMPONENT python EXCLUDE_FROM_ALL)
