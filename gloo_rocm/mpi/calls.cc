#include "gloo_rocm/mpi/calls.h"

#include <array>

#include "gloo_rocm/error.h"
#include "support/text.h"

namespace gloo_rocm {

void check_mpi(const char* function, int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING + 1> words{};
  int length = 0;
  if (MPI_Error_string(code, words.data(), &length) != MPI_SUCCESS) {
    throw Error(concat(function, " failed with code ", code));
  }
  throw Error(concat(function, " failed: ", words.data()));
}

bool is_complete(const char* function, MPI_Request& request) {
  int flag = 0;
  check_mpi(function, MPI_Test(&request, &flag, MPI_STATUS_IGNORE));
  return flag != 0;
}

ReturnErrors::ReturnErrors(MPI_Comm comm) {
  // Otherwise one thread could save, and later restore, the handler that another has just set.
  static std::mutex one_at_a_time;
  lock_ = std::unique_lock(one_at_a_time);
  saved_.reserve(3);
  for (MPI_Comm each : {comm, MPI_COMM_WORLD, MPI_COMM_SELF}) {
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    if (MPI_Comm_get_errhandler(each, &handler) != MPI_SUCCESS) continue;
    saved_.emplace_back(each, handler);
    MPI_Comm_set_errhandler(each, MPI_ERRORS_RETURN);
  }
}

// Backwards, since `comm` may be one of the other two.
ReturnErrors::~ReturnErrors() {
  for (; !saved_.empty(); saved_.pop_back()) {
    auto& [comm, handler] = saved_.back();
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
  }
}

}  // namespace gloo_rocm
