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

ReturnErrors::ReturnErrors(MPI_Comm comm) : comm_(comm) {
  check_mpi("MPI_Comm_get_errhandler", MPI_Comm_get_errhandler(comm, &handler_));
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
}

ReturnErrors::~ReturnErrors() {
  MPI_Comm_set_errhandler(comm_, handler_);
  MPI_Errhandler_free(&handler_);
}

}  // namespace gloo_rocm
