// A communicator for the ranks of an MPI communicator. <gloo_rocm/gloo_rocm.h> leaves this header
// out: it needs MPI, and the library gloo_rocm::mpi (pkg-config: gloo_rocm_mpi).
#pragma once

#include <mpi.h>

#include "gloo_rocm/communicator.h"
#include "gloo_rocm/export.h"
#include "gloo_rocm/options.h"

namespace gloo_rocm {

/// Joins the group that has the ranks of `comm`, an intracommunicator, in the same order. All of
/// them call it, in the same place among their collectives on `comm`. `options.rank` and
/// `options.size` must be unset or agree with `comm`, and `options.store` is not used.
///
/// MPI only introduces the ranks to each other, from the calling thread and apart from the caller's
/// own messages. The result needs neither `comm` nor MPI, and may outlive MPI_Finalize.
///
/// A failure in MPI is thrown as Error, whatever the error handler of `comm`. MPI cannot take back
/// a collective, so after a TimeoutError one may be left pending on `comm`. Do not free `comm`
/// then.
GLOO_ROCM_API Communicator from_mpi(MPI_Comm comm, const Options& options = {});

}  // namespace gloo_rocm
