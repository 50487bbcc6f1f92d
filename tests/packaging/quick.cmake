# Shortens the builds of the checks. CMake finds this toolchain file through the environment, so each
# recipe's command line stays as it is.
add_compile_options(-O0 -g0)
