#include "benchmarks/main/mpi_bootstrap.h"

#include <atomic>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "gloo_rocm/error.h"
#include "gloo_rocm/tools.h"
#include "support/deadline.h"
#include "support/parse.h"
#include "support/text.h"

#if GLOO_ROCM_HAS_MPI
#include "gloo_rocm/mpi.h"
#endif

namespace gloo_rocm::bench {

#if GLOO_ROCM_HAS_MPI

namespace {

// MPI_Init has no deadline, and MPICH's waits for ever for a rank that has exited without it.
void initialize_within(std::chrono::milliseconds timeout) {
  std::atomic<bool> is_done = false;
  const std::jthread watchdog([&is_done, timeout] {
    const Deadline deadline = Deadline::after(timeout);
    while (!is_done && !deadline.has_passed()) sleep_for(std::chrono::milliseconds(10), deadline);
    if (is_done) return;
    std::cerr << concat("gloo-rocm-bench: not every rank called MPI_Init within ",
                        describe(timeout), ". Give all ranks the same flags and store.\n");
    std::_Exit(EXIT_FAILURE);
  });
  // Neither the watchdog nor any thread of the library calls MPI.
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  is_done = true;
}

// Under the launcher of another MPI, each process is a world of its own, and would measure a single
// rank.
void require_whole_job() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size > 1) return;
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const std::optional<std::string> started = read_variable(name);
    if (!started) continue;
    if (*started == "1") return;
    throw InvalidArgument(concat(
        "the launcher started ", *started,
        " ranks, but MPI_COMM_WORLD has 1. Use the mpirun of "
        "the MPI that this program was built with, give srun its --mpi, or use another store."));
  }
}

}  // namespace

Communicator bootstrap_over_mpi(const Options& options) {
  initialize_within(tools::startup_timeout(options));
  require_whole_job();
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

Communicator bootstrap_over_mpi(const Options& /*options*/) {
  throw InvalidArgument("the store is mpi, but this build has no MPI. Build with -DUSE_MPI=ON.");
}

void abort_unfinished_mpi(int /*exit_code*/) {}

#endif

}  // namespace gloo_rocm::bench
