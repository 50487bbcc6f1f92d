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

// Whether `launcher` only wraps one process and leaves it the rank that `numbers` has set, as in
// `RANK=1 WORLD_SIZE=2 mpirun -n 1`. A launcher that sets no size may only seem to have one
// process. It does not count as a wrapper of WORLD_SIZE=1, since no other rank would reveal that
// mistake.
bool is_wrapper_of(const Launcher& launcher, const Launcher& numbers) {
  const bool is_alone_by_hand = numbers.name == nullptr && numbers.size() == 1;
  return launcher.has_one_process() && (launcher.size() || !is_alone_by_hand);
}

Launcher innermost(const std::vector<Launcher>& launchers) {
  Launcher inner = launchers.empty() ? Launcher() : launchers.front();
  for (const Launcher& launcher : launchers) {
    if (launcher.depth < inner.depth && !is_wrapper_of(launcher, inner)) inner = launcher;
  }
  return inner;
}

// Describes the conflict if another launcher may as well be the innermost, and would give another
// rank or size. Otherwise empty.
std::string describe_ambiguity(const Launcher& inner, const std::vector<Launcher>& launchers) {
  for (const Launcher& other : launchers) {
    const bool agrees =
        other.rank() == inner.rank() &&
        (other.size() == inner.size() || (!other.size() && !inner.has_one_process()));
    if (other.depth != inner.depth || is_wrapper_of(other, inner) || agrees) continue;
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

// The launcher that names the job, given that `inner` has set the rank; or null. PMI's variables
// name no job, but Slurm, Flux and PALS set them together with their own variables, which do.
const Launcher* job_source_of(const Launcher& inner, const std::vector<Launcher>& launchers) {
  if (inner.name == nullptr) return nullptr;
  if (!inner.job.empty()) return &inner;
  const auto companion = std::ranges::find_if(launchers, [&inner](const Launcher& other) {
    return other.depth == inner.depth && other.size() == inner.size() && !other.job.empty();
  });
  return companion != launchers.end() ? &*companion : nullptr;
}

// For a rank that was set by a script or by the program: the launcher that seems to have started
// the whole group, or null.
const Launcher* presumed_job_source(const Placement& placement, const Launcher& inner,
                                    const std::vector<Launcher>& launchers) {
  // If the group is only a part of the inner launcher's job, another launcher's size matches by
  // chance.
  if (inner.size() > placement.size) return nullptr;
  const auto found = std::ranges::find_if(launchers, [&placement](const Launcher& launcher) {
    if (launcher.job.empty()) return false;
    if (launcher.size()) return launcher.size() == placement.size;
    return !launcher.has_one_process() || placement.rank == 0;
  });
  return found != launchers.end() ? &*found : nullptr;
}

}  // namespace

Placement find_placement(std::optional<int> rank, std::optional<int> size,
                         const std::optional<std::string>& job, int max_size) {
  const std::vector<Launcher> launchers = find_launchers();
  const Launcher inner = innermost(launchers);
  Placement placement = read_numbers(rank, size, inner, max_size);
  if (!rank || !size) placement.ambiguity = describe_ambiguity(inner, launchers);
  // In a larger group, the duplicate-rank check finds ranks that have inherited the same number. In
  // a group of one, nothing would reveal the mistake.
  if (!placement.ambiguity.empty() && placement.size == 1 && !size)
    throw InvalidArgument("this process has two ranks: " + placement.ambiguity);

  const Launcher* certain_source = rank ? nullptr : job_source_of(inner, launchers);
  const Launcher* source =
      certain_source ? certain_source : presumed_job_source(placement, inner, launchers);
  const bool fits = source && source->size().value_or(placement.size) == placement.size;
  if (job) {
    // Ranks of several launchers may share this name, so no launcher's key is common to them.
    placement.job = JobId(fits && !job->empty() ? *job + source->restart : *job);
  } else if (source) {
    // In a group of another size, some ranks may have been started in another way.
    const std::string name = source->job + source->restart;
    placement.job =
        certain_source && fits ? JobId(name, source->scope) : JobId::presumed(name, source->scope);
    if (fits) placement.launcher_key = source->key;
  }
  return placement;
}

}  // namespace gloo_rocm
