// Calling MPI as a library must: its failures become exceptions, and never end the process.
#pragma once

#include <mpi.h>

namespace gloo_rocm {

/// Throws Error("`function` failed: <MPI's words for `code`>") unless `code` is MPI_SUCCESS.
void check_mpi(const char* function, int code);

/// Makes progress, and says whether `request` is complete. `function` is the one that started it.
bool is_complete(const char* function, MPI_Request& request);

/// While it exists, a failure on the caller's communicator is returned and not handled.
class ReturnErrors {
 public:
  explicit ReturnErrors(MPI_Comm comm);
  ReturnErrors(const ReturnErrors&) = delete;
  ReturnErrors& operator=(const ReturnErrors&) = delete;
  ~ReturnErrors();

 private:
  MPI_Comm comm_;
  MPI_Errhandler handler_ = MPI_ERRHANDLER_NULL;
};

}  // namespace gloo_rocm
