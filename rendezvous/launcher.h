// Finds the launchers (torchrun, mpirun, srun, Flux, PALS) whose variables this process has, and
// the rank, size and job name that each launcher gives it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rendezvous/job_id.h"

namespace gloo_rocm {

struct Launcher {
  /// For messages. Null for RANK and WORLD_SIZE that no known launcher has set.
  const char* name = nullptr;

  const char* rank_variable = "RANK";
  const char* size_variable = "WORLD_SIZE";

  /// The name of the launcher's job, without `restart`. It is the same on all hosts, or empty.
  std::string job{};

  /// A random key that the launcher has given to all of its ranks and to nobody else, or empty.
  std::string key{};

  JobId::Scope scope = JobId::Scope::one_attempt;  ///< Of `job`.

  /// ", restart 2" if torchrun has started all ranks again and they agree on the count, or empty.
  std::string restart{};

  /// Through how many processes this process has inherited the launcher's variables. Of two nested
  /// launchers, the inner launcher has the lower depth. Equal depths tell nothing.
  int depth = 0;

  /// Nothing if the variable is unset or no integer.
  std::optional<std::int64_t> rank() const;
  std::optional<std::int64_t> size() const;

  /// True unless some variable shows that the launcher has started other processes too.
  bool has_one_process() const;

  /// "Open MPI's mpirun has set OMPI_COMM_WORLD_RANK=1 and OMPI_COMM_WORLD_SIZE=3".
  std::string describe() const;
};

/// The launchers that have set a rank or a size, in their usual order of nesting, innermost first.
std::vector<Launcher> find_launchers();

/// Whether this process is in a Slurm job, but is none of its tasks: the shell of sbatch or salloc.
bool is_outside_slurm_step();

}  // namespace gloo_rocm
