# Finds libfabric's headers, and the directory in which to look for the library at run time.
gloo_rocm_find_library(Libfabric rdma/fabric.h fabric rdma/fabric.h "FI_(MAJOR|MINOR)_VERSION")
