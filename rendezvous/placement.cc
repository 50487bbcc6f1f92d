#include "rendezvous/placement.h"

#include <algorithm>
#include <vector>

#include "gloo_rocm/error.h"
#include "rendezvous/launcher.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

constexpr const char* kRankOption = "Options::rank";
constexpr const char* kSizeOption = "Options::size";

// A launcher of one process passes on the number that it was started with, as in
// `RANK=1 WORLD_SIZE=2 mpirun -n 1`.
Launcher innermost(const std::vector<Launcher>& launchers) {
  Launcher inner = launchers.empty() ? Launcher() : launchers.front();
  for (const Launcher& launcher : launchers) {
    if (launcher.generations < inner.generations && !launcher.has_one_process()) inner = launcher;
  }
  return inner;
}

// Empty unless another launcher may as well be the inner one, and would give other numbers.
std::string doubt_about(const Launcher& inner, const std::vector<Launcher>& launchers) {
  for (const Launcher& other : launchers) {
    const bool agrees =
        other.rank() == inner.rank() &&
        (other.size() == inner.size() || (!other.size() && !inner.has_one_process()));
    if (other.generations != inner.generations || other.has_one_process() || agrees) continue;
    return concat(inner.describe(), ", but ", other.describe(),
                  ", and nothing shows which came last. Unset those that are not meant for this "
                  "process, or set ",
                  kRankOption, " and ", kSizeOption, ".");
  }
  return "";
}

Placement read_numbers(std::optional<int> rank, std::optional<int> size, const Launcher& launcher,
                       int max_size) {
  const char* rank_name = rank ? kRankOption : launcher.rank_variable;
  const char* size_name = size ? kSizeOption : launcher.size_variable;
  const std::optional<std::string> rank_text = rank ? concat(*rank) : read_variable(rank_name);
  const std::optional<std::string> size_text = size ? concat(*size) : read_variable(size_name);

  if (!rank_text && !size_text) {
    throw InvalidArgument(concat(
        "this process has no rank. Set RANK and WORLD_SIZE, or Options::rank and Options::size, or "
        "start it with torchrun, mpirun or srun.",
        is_outside_slurm_step() ? " It is in a Slurm job, but srun did not start it." : ""));
  }
  if (!rank_text) {
    throw InvalidArgument(concat(size_name, "=", *size_text, " is set, but no rank. Set ",
                                 rank_name, " or ", kRankOption, " too."));
  }
  if (!size_text) {
    throw InvalidArgument(concat(rank_name, "=", *rank_text, " is set, but no size. Set ",
                                 size_name, " or ", kSizeOption, " too."));
  }

  Placement placement{.rank = parse_integer(rank_name, *rank_text, 0, max_size - 1),
                      .size = parse_integer(size_name, *size_text, 1, max_size)};
  if (placement.rank >= placement.size) {
    refuse(rank_name, *rank_text,
           concat("a rank from 0 to ", placement.size - 1, ", since ", size_name, "=",
                  placement.size));
  }
  return placement;
}

// The job of a rank that `inner` has numbered. PMI's variables name none, but Slurm, Flux and PALS
// set them together with their own.
std::string job_of(const Launcher& inner, const std::vector<Launcher>& launchers) {
  if (!inner.job.empty() || inner.name == nullptr) return inner.job;
  const auto twin = std::ranges::find_if(launchers, [&inner](const Launcher& other) {
    return other.generations == inner.generations && other.size() == inner.size() &&
           !other.job.empty();
  });
  return twin != launchers.end() ? twin->job : "";
}

}  // namespace

Placement find_placement(std::optional<int> rank, std::optional<int> size, int max_size) {
  const std::vector<Launcher> launchers = find_launchers();
  const Launcher inner = innermost(launchers);
  Placement placement = read_numbers(rank, size, inner, max_size);
  if (!rank || !size) placement.doubt = doubt_about(inner, launchers);
  // In a larger group, ranks that have inherited one number find each other. Alone, none would.
  if (!placement.doubt.empty() && placement.size == 1 && !size)
    throw InvalidArgument("this process has two ranks: " + placement.doubt);

  const auto fits = [&placement](const Launcher& launcher) {
    return launcher.size().value_or(placement.size) == placement.size;
  };
  if (!rank && inner.size() >= placement.size) placement.launcher_key = inner.key;
  if (const std::string job = rank ? "" : job_of(inner, launchers); !job.empty()) {
    // In a group of another size, some ranks may have been started in another way.
    placement.job = fits(inner) ? JobId(job) : JobId::presumed(job);
    return placement;
  }
  // A script or the program may have copied a launcher's numbers.
  const auto source = std::ranges::find_if(
      launchers, [&fits](const Launcher& other) { return fits(other) && !other.job.empty(); });
  if (source == launchers.end()) return placement;
  if (source->rank() == placement.rank) placement.job = JobId::presumed(source->job);
  if (!rank && inner.name == nullptr) placement.launcher_key = source->key;
  return placement;
}

}  // namespace gloo_rocm
