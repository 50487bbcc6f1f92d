# Reads GLOO_ROCM_VERSION from the public header, its only home.
file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/../include/gloo_rocm/version.h" GLOO_ROCM_VERSION
     REGEX "^#define GLOO_ROCM_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM GLOO_ROCM_VERSION REPLACE "^.* " "")
list(JOIN GLOO_ROCM_VERSION "." GLOO_ROCM_VERSION)

# Callers lay out the structs of options themselves, so a release that adds a field needs a new
# minor version, and with it a new soname.
string(REGEX MATCH "^[0-9]+\\.[0-9]+" GLOO_ROCM_SOVERSION "${GLOO_ROCM_VERSION}")
