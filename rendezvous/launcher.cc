#include "rendezvous/launcher.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <string_view>

#include "support/parse.h"
#include "support/sha256.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// The entries of a file in /proc/<process>; none if it cannot be read.
std::vector<std::string> read_proc_entries(const auto& process, const char* file, char separator) {
  std::ifstream stream(concat("/proc/", process, "/", file));
  std::vector<std::string> entries;
  for (std::string entry; std::getline(stream, entry, separator);) entries.push_back(entry);
  return entries;
}

int parent_process(int pid) {
  constexpr std::string_view kLabel = "PPid:";
  for (const std::string& line : read_proc_entries(pid, "status", '\n')) {
    if (line.starts_with(kLabel))
      return static_cast<int>(to_integer(line.substr(kLabel.size())).value_or(0));
  }
  return 0;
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

// The value that a variable had when this process was started; none if that cannot be read.
std::optional<std::string> initial_value(const char* name) {
  const std::string label = concat(name, "=");
  for (const std::string& entry : read_proc_entries("self", "environ", '\0')) {
    if (entry.starts_with(label)) return std::string(trim(entry.substr(label.size())));
  }
  return std::nullopt;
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
  const std::string port = initial_value("MASTER_PORT").value_or(first_value({"MASTER_PORT"}));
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

}  // namespace

std::optional<std::int64_t> Launcher::rank() const {
  return to_integer(first_value({rank_variable}));
}

std::optional<std::int64_t> Launcher::size() const {
  return to_integer(first_value({size_variable}));
}

bool Launcher::has_one_process() const {
  if (size()) return size() == 1;
  return rank().value_or(0) == 0 &&
         to_integer(first_value({"PALS_LOCAL_SIZE", "MPI_LOCALNRANKS"})).value_or(1) == 1;
}

std::string Launcher::describe() const {
  std::vector<std::string> values;
  for (const char* variable : {rank_variable, size_variable}) {
    if (is_set(variable)) values.push_back(concat(variable, "=", first_value({variable})));
  }
  return concat(name != nullptr ? concat(name, " has set ") : "the environment has ",
                join(values, " and "));
}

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

bool is_outside_slurm_step() {
  // Slurm's special steps, such as the batch script, have the highest 32-bit numbers, which Slurm
  // prints with or without a sign.
  constexpr std::int64_t kFirstSpecialStep = 0xfffffff0;
  const std::string step = slurm_step();
  if (step.empty()) return is_set("SLURM_JOB_ID") && !is_set("SLURM_STEP_NUM_TASKS");
  const std::int64_t number = to_integer(step).value_or(-1);
  return number < 0 || number >= kFirstSpecialStep;
}

}  // namespace gloo_rocm
