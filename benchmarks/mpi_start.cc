#include "benchmarks/mpi_start.h"

#include "gloo_rocm/error.h"

#if GLOO_ROCM_HAS_MPI
#include "gloo_rocm/mpi.h"
#endif

namespace gloo_rocm::bench {

#if GLOO_ROCM_HAS_MPI

Communicator meet_over_mpi(const Options& options) {
  // The library may start threads of its own, none of which calls MPI.
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  Communicator comm = from_mpi(MPI_COMM_WORLD, options);
  MPI_Finalize();
  return comm;
}

void abort_unfinished_mpi(int exit_code) {
  int is_initialized = 0;
  int is_finalized = 0;
  MPI_Initialized(&is_initialized);
  MPI_Finalized(&is_finalized);
  if (is_initialized != 0 && is_finalized == 0) MPI_Abort(MPI_COMM_WORLD, exit_code);
}

#else

Communicator meet_over_mpi(const Options& /*options*/) {
  throw InvalidArgument("the store is mpi, but this build has no MPI. Build with -DUSE_MPI=ON.");
}

void abort_unfinished_mpi(int /*exit_code*/) {}

#endif

}  // namespace gloo_rocm::bench
