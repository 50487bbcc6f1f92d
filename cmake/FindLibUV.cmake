# Defines gloo_rocm_uv. Distributions ship no CMake package for libuv.
gloo_rocm_find_library(LibUV uv.h uv uv/version.h "UV_VERSION_(MAJOR|MINOR|PATCH)")
