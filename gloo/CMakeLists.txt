# The target that a project links in place of Gloo's. cmake/Vendored.cmake completes it.
# Horovod renames the target by editing this file, so the file must stay where Gloo has it.
add_library(gloo STATIC)
