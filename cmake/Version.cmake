# Reads GLOO_ROCM_VERSION from the public header, its only home.
file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/../include/gloo_rocm/version.h" GLOO_ROCM_VERSION
     REGEX "^#define GLOO_ROCM_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM GLOO_ROCM_VERSION REPLACE "^.* " "")
list(JOIN GLOO_ROCM_VERSION "." GLOO_ROCM_VERSION)

# The first release that had the present ABI. It changes only with a release that breaks programs
# which are already linked, and tests/abi fails until it does. New functions and options keep it.
set(GLOO_ROCM_SOVERSION 0.2)
