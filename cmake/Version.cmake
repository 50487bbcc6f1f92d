# Reads GLOO_ROCM_VERSION from the public header, its only home.
file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/../include/gloo_rocm/version.h" GLOO_ROCM_VERSION
     REGEX "^#define GLOO_ROCM_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM GLOO_ROCM_VERSION REPLACE "^.* " "")
list(JOIN GLOO_ROCM_VERSION "." GLOO_ROCM_VERSION)
