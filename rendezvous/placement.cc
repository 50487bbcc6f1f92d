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
// `RANK=1 WORLD_SIZE=2 mpirun -n 1`. Without a size, rank 0 may only seem to be alone, and in a
// group of one no other rank would show the mistake.
bool passes_on(const Launcher& launcher, const Launcher& numbers) {
  const bool is_alone_by_hand = numbers.name == nullptr && numbers.size() == 1;
  return launcher.has_one_process() && (launcher.size() || !is_alone_by_hand);
}

Launcher innermost(const std::vector<Launcher>& launchers) {
  Launcher inner = launchers.empty() ? Launcher() : launchers.front();
  for (const Launcher& launcher : launchers) {
    if (launcher.generations < inner.generations && !passes_on(launcher, inner)) inner = launcher;
  }
  return inner;
}

// Empty unless another launcher may as well be the inner one, and would give other numbers.
std::string doubt_about(const Launcher& inner, const std::vector<Launcher>& launchers) {
  for (const Launcher& other : launchers) {
    const bool agrees =
        other.rank() == inner.rank() &&
        (other.size() == inner.size() || (!other.size() && !inner.has_one_process()));
    if (other.generations != inner.generations || passes_on(other, inner) || agrees) continue;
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

// The launcher that names the job of a rank that `inner` has numbered, or null. PMI's variables
// name none, but Slurm, Flux and PALS set them together with their own.
const Launcher* namer_of(const Launcher& inner, const std::vector<Launcher>& launchers) {
  if (inner.name == nullptr) return nullptr;
  if (!inner.job.empty()) return &inner;
  const auto twin = std::ranges::find_if(launchers, [&inner](const Launcher& other) {
    return other.generations == inner.generations && other.size() == inner.size() &&
           !other.job.empty();
  });
  return twin != launchers.end() ? &*twin : nullptr;
}

// The launcher whose processes a script or the program seems to have numbered anew, or null.
const Launcher* presumed_namer(const Placement& placement, const Launcher& inner,
                               const std::vector<Launcher>& launchers) {
  // A part of a larger job has the size of another launcher only by chance.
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
  if (!rank || !size) placement.doubt = doubt_about(inner, launchers);
  // In a larger group, ranks that have inherited one number find each other. Alone, none would.
  if (!placement.doubt.empty() && placement.size == 1 && !size)
    throw InvalidArgument("this process has two ranks: " + placement.doubt);

  const Launcher* numberer = rank ? nullptr : namer_of(inner, launchers);
  const Launcher* namer = numberer ? numberer : presumed_namer(placement, inner, launchers);
  const bool fits = namer && namer->size().value_or(placement.size) == placement.size;
  if (job) {
    // Ranks of several launchers may share this name, so no launcher's key is common to them.
    placement.job = JobId(fits && !job->empty() ? *job + namer->restart : *job);
  } else if (namer) {
    // In a group of another size, some ranks may have been started in another way.
    const std::string name = namer->job + namer->restart;
    placement.job =
        numberer && fits ? JobId(name, namer->scope) : JobId::presumed(name, namer->scope);
    if (fits) placement.launcher_key = namer->key;
  }
  return placement;
}

}  // namespace gloo_rocm
