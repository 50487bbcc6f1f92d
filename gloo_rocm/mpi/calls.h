// Calling MPI as a library must: its failures become exceptions, and never end the process.
#pragma once

#include <mpi.h>

#include <mutex>
#include <utility>
#include <vector>

namespace gloo_rocm {

/// Throws Error("`function` failed: <MPI's words for `code`>") unless `code` is MPI_SUCCESS.
void check_mpi(const char* function, int code);

/// Makes progress, and says whether `request` is complete. `function` is the one that started it.
bool is_complete(const char* function, MPI_Request& request);

/// While it exists, a failure on the caller's communicator is returned and not handled. So is one
/// on MPI_COMM_WORLD or MPI_COMM_SELF, where MPI may report a request that has no communicator yet.
/// Other threads share those two, so keep it for one call that does not block.
class ReturnErrors {
 public:
  explicit ReturnErrors(MPI_Comm comm);
  ReturnErrors(const ReturnErrors&) = delete;
  ReturnErrors& operator=(const ReturnErrors&) = delete;
  ~ReturnErrors();

 private:
  std::unique_lock<std::mutex> lock_;
  std::vector<std::pair<MPI_Comm, MPI_Errhandler>> saved_;
};

}  // namespace gloo_rocm
