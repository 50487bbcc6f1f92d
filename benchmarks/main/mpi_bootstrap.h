// Bootstrap over MPI, for --store mpi. No other run initialises MPI.
#pragma once

#include "gloo_rocm/communicator.h"

namespace gloo_rocm::bench {

/// Joins the ranks of MPI_COMM_WORLD and finalises MPI, so that MPI takes no part in what is timed.
/// Throws InvalidArgument in a build without MPI.
Communicator bootstrap_over_mpi(const Options& options);

/// Ends the whole job if bootstrap_over_mpi() has failed: the other ranks may be waiting for this
/// rank.
void abort_unfinished_mpi(int exit_code);

}  // namespace gloo_rocm::bench
