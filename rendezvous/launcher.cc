#include "rendezvous/launcher.h"

#include <cstdint>
#include <string>
#include <vector>

#include "gloo_rocm/error.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// The names under which a rank and a size are given.
struct Names {
  const char* rank;
  const char* size;
};

constexpr Names kOptionNames{"Options::rank", "Options::size"};

// Slurm's numbers for steps of its own start here. One of them runs the shell of salloc.
constexpr std::int64_t kFirstSpecialStep = 0xfffffff0;

// The shell of sbatch or salloc is task 0 of its job, though it is not one of the job's ranks.
bool is_outside_slurm_step() {
  if (const auto step = read_variable("SLURM_STEP_ID")) {
    return to_integer(*step).value_or(0) >= kFirstSpecialStep;
  }
  return read_variable("SLURM_JOB_ID") && !read_variable("SLURM_STEP_NUM_TASKS");
}

// Launchers nest, and a process inherits the variables of them all, so the innermost comes first.
Names find_launcher() {
  std::vector<Names> launchers = {{"RANK", "WORLD_SIZE"},
                                  {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                  {"PMI_RANK", "PMI_SIZE"}};
  // With -pmi-port, MPICH's mpirun gives the rank another name and the size none.
  if (read_variable("PMI_ID") && !read_variable("PMI_RANK")) launchers.back().rank = "PMI_ID";
  if (!is_outside_slurm_step()) {
    const bool has_own_size = read_variable("SLURM_STEP_NUM_TASKS").has_value();
    launchers.push_back({"SLURM_PROCID", has_own_size ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS"});
  }
  for (const Names& launcher : launchers) {
    if (read_variable(launcher.rank) || read_variable(launcher.size)) return launcher;
  }
  return launchers.front();
}

std::optional<std::string> text_of(std::optional<int> option, const char* variable) {
  return option ? concat(*option) : read_variable(variable);
}

}  // namespace

Placement find_placement(std::optional<int> rank, std::optional<int> size, int max_size) {
  const Names variables = find_launcher();
  const Names names{rank ? kOptionNames.rank : variables.rank,
                    size ? kOptionNames.size : variables.size};
  const std::optional<std::string> rank_text = text_of(rank, variables.rank);
  const std::optional<std::string> size_text = text_of(size, variables.size);

  if (!rank_text && !size_text) {
    throw InvalidArgument(concat(
        "this process has no rank. Set RANK and WORLD_SIZE, or Options::rank and Options::size, or "
        "start it with torchrun, mpirun or srun.",
        is_outside_slurm_step() ? " It is in a Slurm job, but srun did not start it." : ""));
  }
  if (!rank_text) {
    throw InvalidArgument(concat(names.size, "=", *size_text, " is set, but no rank. Set ",
                                 variables.rank, " or ", kOptionNames.rank, " too."));
  }
  if (!size_text) {
    throw InvalidArgument(concat(names.rank, "=", *rank_text, " is set, but no size. Set ",
                                 variables.size, " or ", kOptionNames.size, " too."));
  }

  const Placement placement{.rank = parse_integer(names.rank, *rank_text, 0, max_size - 1),
                            .size = parse_integer(names.size, *size_text, 1, max_size)};
  if (placement.rank >= placement.size) {
    refuse(names.rank, *rank_text,
           concat("a rank from 0 to ", placement.size - 1, ", since ", names.size, "=",
                  placement.size));
  }
  return placement;
}

}  // namespace gloo_rocm
