# Defines gloo_rocm_hiredis. hiredis 0.14 has no CMake package.
gloo_rocm_find_library(Hiredis hiredis/hiredis.h hiredis hiredis/hiredis.h "HIREDIS_(MAJOR|MINOR|PATCH)")
