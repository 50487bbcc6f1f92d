#include "rendezvous/launcher.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "gloo_rocm/error.h"
#include "support/hash.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

constexpr const char* kRankOption = "Options::rank";
constexpr const char* kSizeOption = "Options::size";

// The entries of a file in /proc/<process>; none if it cannot be read.
std::vector<std::string> read_proc_entries(const auto& process, const char* file, char separator) {
  std::ifstream stream(concat("/proc/", process, "/", file));
  std::vector<std::string> entries;
  for (std::string entry; std::getline(stream, entry, separator);) entries.push_back(entry);
  return entries;
}

// What follows `label` in the first entry that starts with `label`; none if there is no such entry.
std::optional<std::string> find_value(const std::vector<std::string>& entries,
                                      const std::string& label) {
  for (const std::string& entry : entries) {
    if (entry.starts_with(label)) return std::string(trim(entry.substr(label.size())));
  }
  return std::nullopt;
}

int parent_process(int pid) {
  const auto parent = find_value(read_proc_entries(pid, "status", '\n'), "PPid:");
  return static_cast<int>(to_integer(parent.value_or("")).value_or(0));
}

// The ids of this process's ancestors, its parent first.
std::vector<int> ancestors() {
  // A process id that is reused during the walk could lead in a circle.
  constexpr std::size_t kMostAncestors = 100;
  std::vector<int> pids;
  for (int pid = ::getppid(); pid != 0 && pids.size() < kMostAncestors; pid = parent_process(pid))
    pids.push_back(pid);
  return pids;
}

// How many processes, from this process up through its ancestors, were started with the values that
// the variables `names` have now. The count ends at a process that /proc does not show.
int inheritance_depth(std::initializer_list<const char*> names) {
  std::vector<int> lineage = ancestors();
  lineage.insert(lineage.begin(), ::getpid());
  const auto origin = std::ranges::find_if_not(lineage, [names](int pid) {
    const std::vector<std::string> entries = read_proc_entries(pid, "environ", '\0');
    return std::ranges::all_of(names, [&entries](const char* name) {
      const char* value = std::getenv(name);
      return value == nullptr || std::ranges::count(entries, concat(name, "=", value)) > 0;
    });
  });
  return static_cast<int>(origin - lineage.begin());
}

bool is_set(const char* variable) {
  return read_variable(variable).has_value();
}

// The value of the first variable that is set, or empty.
std::string first_value(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (const auto value = read_variable(variable)) return *value;
  }
  return "";
}

// `label` and `value`, or nothing without a value.
std::string labelled(std::string_view label, const std::string& value) {
  return value.empty() ? "" : concat(label, value);
}

// The rank, size and job name that one launcher gives this process.
struct Launcher {
  // For messages. Null for RANK and WORLD_SIZE that no known launcher has set.
  const char* name = nullptr;

  const char* rank_variable = "RANK";
  const char* size_variable = "WORLD_SIZE";

  // The name of the launcher's job, without `restart`. It is the same on all hosts, or empty.
  std::string job{};

  // A random key that the launcher has given to all of its ranks and to nobody else, or empty.
  std::string key{};

  JobId::Scope scope = JobId::Scope::one_attempt;  // Of `job`.

  // ", restart 2" if torchrun has started all ranks again and they agree on the count, or empty.
  std::string restart{};

  // Through how many processes this process has inherited the launcher's variables. Of two nested
  // launchers, the inner launcher has the lower depth. Equal depths tell nothing.
  int depth = 0;

  // Nothing if the variable is unset or no integer.
  std::optional<std::int64_t> rank() const { return to_integer(first_value({rank_variable})); }
  std::optional<std::int64_t> size() const { return to_integer(first_value({size_variable})); }

  // True unless some variable shows that the launcher has started other processes too.
  bool has_one_process() const {
    if (size()) return size() == 1;
    return rank().value_or(0) == 0 &&
           to_integer(first_value({"PALS_LOCAL_SIZE", "MPI_LOCALNRANKS"})).value_or(1) == 1;
  }

  // "Open MPI's mpirun has set OMPI_COMM_WORLD_RANK=1 and OMPI_COMM_WORLD_SIZE=3".
  std::string describe() const {
    std::vector<std::string> values;
    for (const char* variable : {rank_variable, size_variable}) {
      if (is_set(variable)) values.push_back(concat(variable, "=", first_value({variable})));
    }
    return concat(name != nullptr ? concat(name, " has set ") : "the environment has ",
                  join(values, " and "));
  }
};

// torchrun's agent makes a directory for its logs, named with the run's id and random letters.
std::string log_directory_of_agent() {
  std::string path = first_value({"TORCHELASTIC_ERROR_FILE"});
  const std::size_t end = path.rfind("/attempt_");
  if (end == std::string::npos) return "";
  path.resize(end);
  return path.substr(path.rfind('/') + 1);
}

Launcher torchrun_or_by_hand() {
  const std::string run = first_value({"TORCHELASTIC_RUN_ID"});
  // A script under torchrun may have numbered the ranks anew.
  if (run.empty() || first_value({"ROLE_WORLD_SIZE", "WORLD_SIZE"}) != first_value({"WORLD_SIZE"}))
    return {};
  // The run's id is "none" unless the user has chosen an id, so MASTER_PORT must tell such runs
  // apart. The program may have changed that variable, so its initial value counts. MASTER_ADDR is
  // of no use, since it can differ from node to node.
  const std::string port = find_value(read_proc_entries("self", "environ", '\0'), "MASTER_PORT=")
                               .value_or(first_value({"MASTER_PORT"}));
  Launcher torchrun{.name = "torchrun",
                    .job = concat("torchrun ", run, labelled(", port ", port)),
                    .scope = JobId::Scope::any_attempt};
  // Each node's agent counts only the failures that it has seen itself, so on several nodes the
  // ranks of one attempt have different counts.
  if (to_integer(first_value({"GROUP_WORLD_SIZE"})).value_or(1) != 1) return torchrun;
  if (const std::string count = first_value({"TORCHELASTIC_RESTART_COUNT"}); count != "0")
    torchrun.restart = labelled(", restart ", count);
  if (const std::string directory = log_directory_of_agent(); !directory.empty()) {
    torchrun.job = concat("torchrun ", directory);
    torchrun.scope = JobId::Scope::one_attempt;
  }
  return torchrun;
}

Launcher open_mpi() {
  // Up to version 4, mpirun draws these 128 bits from /dev/urandom for each job. Version 5 does
  // not, and its users set the variable to a constant.
  std::string key = first_value({"OMPI_MCA_orte_precondition_transports"});
  if (key.size() < 32 || is_set("PRTE_LAUNCHED")) key.clear();
  std::string job = labelled("PMIx ", first_value({"PMIX_NAMESPACE"}));
  // The namespaces of version 4 differ in 16 bits only.
  if (!key.empty()) job = concat(job.empty() ? "Open MPI" : job, " ", fingerprint(key));
  return {"Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", job, key};
}

// Hydra, MPICH's mpirun, names its job in no variable. But the command line of its proxy on every
// host has Hydra's own address, which no other running job has.
std::string hydra_job(const char* rank_variable) {
  if (!is_set(rank_variable)) return "";
  for (const int pid : ancestors()) {
    const std::vector<std::string> words = read_proc_entries(pid, "cmdline", '\0');
    if (words.empty()) continue;
    // Hydra may have started an instance of Flux, which sets PMI's variables for jobs of its own.
    if (words[0].ends_with("flux-shell")) break;
    const auto flag = std::ranges::find(words, "--control-port");
    if (words[0].ends_with("pmi_proxy") && words.end() - flag >= 2)
      return concat("Hydra ", flag[1]);
  }
  return "";
}

Launcher pmi() {
  // With -pmi-port, Hydra puts the rank in PMI_ID and sets no variable for the size.
  const char* rank = is_set("PMI_ID") && !is_set("PMI_RANK") ? "PMI_ID" : "PMI_RANK";
  return {"a PMI launcher", rank, "PMI_SIZE", hydra_job(rank)};
}

Launcher flux() {
  // An id is unique within one instance of Flux. The path also has the ids of the instances.
  std::string id = first_value({"FLUX_JOB_ID_PATH", "FLUX_JOB_ID"});
  // Flux starts an id with an f, or with a hooked f in UTF-8 where a host's locale allows that.
  std::erase(id, '\xc6');
  std::ranges::replace(id, '\x92', 'f');
  return {"Flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", labelled("Flux ", id)};
}

std::string slurm_step() {
  return first_value({"SLURM_STEP_ID", "SLURM_STEPID"});
}

// Whether this process is in a Slurm job, but is none of its tasks: the shell of sbatch or salloc.
bool is_outside_slurm_step() {
  // Slurm's special steps, such as the batch script, have the highest 32-bit numbers, which Slurm
  // prints with or without a sign.
  constexpr std::int64_t kFirstSpecialStep = 0xfffffff0;
  const std::string step = slurm_step();
  if (step.empty()) return is_set("SLURM_JOB_ID") && !is_set("SLURM_STEP_NUM_TASKS");
  const std::int64_t number = to_integer(step).value_or(-1);
  return number < 0 || number >= kFirstSpecialStep;
}

Launcher slurm() {
  // A job that is requeued keeps its id.
  const std::string job =
      concat(first_value({"SLURM_JOB_ID", "SLURM_JOBID"}), labelled(".", slurm_step()),
             labelled(", restart ", first_value({"SLURM_RESTART_COUNT"})));
  return {"srun", "SLURM_PROCID",
          is_set("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS",
          labelled("Slurm ", job)};
}

// PALS has no variable for the size, except PMI's in some of its modes. Otherwise the user sets it.
Launcher pals() {
  return {"PALS", "PALS_RANKID", "PMI_SIZE", labelled("PALS ", first_value({"PALS_APID"}))};
}

// The launchers that have set a rank or a size, in their usual order of nesting, innermost first.
std::vector<Launcher> find_launchers() {
  std::vector<Launcher> launchers{torchrun_or_by_hand(), open_mpi(), pmi(), flux()};
  if (!is_outside_slurm_step()) launchers.push_back(slurm());
  // PALS comes last because Slurm and Flux imitate its variables on Cray systems.
  const bool has_pals = is_set("PALS_RANKID");
  if (has_pals) launchers.push_back(pals());
  std::erase_if(launchers, [has_pals](const Launcher& launcher) {
    const bool is_size_of_pals = has_pals && launcher.size_variable == std::string_view("PMI_SIZE");
    return !is_set(launcher.rank_variable) && (!is_set(launcher.size_variable) || is_size_of_pals);
  });
  if (launchers.size() == 1) return launchers;
  for (Launcher& launcher : launchers) {
    // torchrun may give RANK and WORLD_SIZE the very values that it has inherited.
    const bool is_torchrun = launcher.rank_variable == std::string_view("RANK");
    launcher.depth = inheritance_depth(
        {launcher.rank_variable, launcher.size_variable, is_torchrun ? "TORCHELASTIC_RUN_ID" : ""});
  }
  return launchers;
}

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
