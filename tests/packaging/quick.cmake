# Shortens the builds of the checks. CMake finds this toolchain file through the environment, so each
# recipe's command line stays as it is.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
add_compile_options(-O0 -g0)
