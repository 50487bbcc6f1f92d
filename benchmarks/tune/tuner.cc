#include "benchmarks/tune/tuner.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <set>
#include <sstream>

#include "benchmarks/cli/arguments.h"
#include "benchmarks/cli/values.h"
#include "benchmarks/measure/resources.h"
#include "benchmarks/measure/runner.h"
#include "benchmarks/tune/switch_points.h"
#include "support/descriptor.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

constexpr int kRepeats = 3;

// In a larger group, algorithms that link every rank to every other are not tried.
constexpr int kLargestFullMesh = 64;

class Tuner {
 public:
  Tuner(Backend& backend, Runner& runner, std::ostream& table)
      : backend_(backend), runner_(runner), table_(table) {}

  // `rows` are one collective's, in ascending sizes.
  std::vector<SwitchPoint> tune(std::span<const Workload> rows) {
    constexpr auto kAll = enumerators<Algorithm>();
    candidates_ = {kAll.begin() + 1, kAll.end()};
    if (backend_.size() > kLargestFullMesh) {
      for (const Algorithm full_mesh : {Algorithm::all_pairs, Algorithm::star, Algorithm::direct})
        candidates_.erase(full_mesh);
    }
    std::vector<Trial> trials;
    for (const Workload& work : rows) {
      const Trial& trial = trials.emplace_back(try_all(work));
      print(work, trial);
      for (const auto& [algorithm, time] : trial.microseconds) {
        if (trials.size() > 1 && can_be_dropped(algorithm, trials.end()[-2], trial))
          candidates_.erase(algorithm);
      }
    }
    return switch_points_of(trials);
  }

 private:
  // The algorithms take turns, so that a busy moment does not decide.
  Trial try_all(Workload work) {
    work.algorithm = Algorithm::automatic;
    // A root that runs ahead would hide the latency of a long chain.
    work.has_barrier_after = takes_root(work.collective);
    std::map<Algorithm, std::vector<double>> times;
    const double first = measure(work);
    const AlgorithmInfo baseline = runner_.algorithm();
    Trial trial{work.bytes / (takes_shares(work.collective) ? work.ranks : 1),
                parse_enum<Algorithm>("the algorithm", baseline.algorithm)};
    times[trial.default_algorithm].push_back(first);
    for (const Algorithm candidate : std::set(candidates_)) {
      if (candidate == trial.default_algorithm) continue;
      work.algorithm = candidate;
      try {
        const double time = measure(work);
        if (keeps_order(work, baseline)) times[candidate].push_back(time);
      } catch (const InvalidArgument&) {
        candidates_.erase(candidate);  // The library refuses it for this collective or operator.
      }
    }
    for (int repeat = 1; repeat < kRepeats; ++repeat) {
      for (auto& [algorithm, samples] : times) {
        work.algorithm = algorithm;
        samples.push_back(measure(work));
      }
    }
    for (auto& [algorithm, samples] : times) {
      std::ranges::sort(samples);
      trial.microseconds[algorithm] = samples[kRepeats / 2];
    }
    return trial;
  }

  // Whether the library would take the algorithm that has just run in place of its own choice. It
  // refuses an algorithm that keeps the order of a reduction less strictly.
  bool keeps_order(const Workload& work, const AlgorithmInfo& baseline) const {
    if (!work.reduces() || runner_.algorithm().guarantee == Guarantee::ordered) return true;
    return baseline.guarantee != Guarantee::ordered &&
           baseline.algorithm != name_of(Algorithm::hierarchical) &&
           baseline.algorithm != name_of(Algorithm::multilevel);
  }

  double measure(const Workload& work) {
    const Row row = runner_.measure(work);
    if (row.wrong > 0U) {
      throw Error(concat("the check failed for ", name_of(work.collective), " with ", row.algorithm,
                         "; wrong elements: ", *row.wrong));
    }
    return row.times.median;
  }

  void print(const Workload& work, const Trial& trial) const {
    table_ << std::left << std::setw(15) << name_of(work.collective) << std::right << std::setw(10)
           << format_size(work.bytes) << std::fixed << std::setprecision(2);
    for (const auto& [algorithm, time] : trial.microseconds) {
      const bool is_taken = algorithm == trial.winner();
      table_ << "  " << name_of(algorithm)
             << (algorithm == trial.default_algorithm ? "*"
                 : is_taken                           ? "!"
                                                      : "")
             << ' ' << time;
    }
    table_ << '\n' << std::flush;
  }

  Backend& backend_;
  Runner& runner_;
  std::ostream& table_;
  std::set<Algorithm> candidates_;
};

void print_columns(std::ostream& out, const std::array<std::string, 7>& words) {
  constexpr std::array kWidths{7, 5, 7, 6, 14, 10, 0};
  for (std::size_t i = 0; i < words.size(); ++i)
    out << std::left << std::setw(kWidths[i]) << words[i] << (i + 1 < words.size() ? " " : "\n");
}

// Jobs may be reading the old file, so the new file replaces it in one rename.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path) : path_(std::move(path)) {
    std::error_code error;
    const bool is_special =
        std::filesystem::exists(path_, error) && !std::filesystem::is_regular_file(path_, error);
    if (is_special) throw InvalidArgument(concat("--tune: ", path_, " is no regular file"));
    if (!std::ofstream(temporary_))
      throw InvalidArgument(concat("--tune: cannot write ", path_, ": ", describe_errno(errno)));
    std::filesystem::remove(temporary_, error);
  }

  void write(const std::string& text) const {
    std::ofstream file(temporary_);
    file << text;
    file.close();
    if (file && std::rename(temporary_.c_str(), path_.c_str()) == 0) return;
    const int code = errno;
    std::remove(temporary_.c_str());
    throw_system_error(concat("cannot write ", path_), code);
  }

 private:
  std::string path_;
  std::string temporary_ = concat(path_, ".", ::getpid(), ".new");
};

}  // namespace

void run_tuner(const Arguments& arguments, Backend& backend) {
  std::optional<AtomicFile> file;
  if (backend.rank() == 0) file.emplace(*arguments.tune);
  std::ostream table(backend.rank() == 0 ? std::cout.rdbuf() : nullptr);

  const std::vector<Workload> rows = rows_of(arguments, backend.size());
  const HostLayout layout = find_host_layout(backend);
  const std::optional<Gpu> gpu = choose_gpu(backend, arguments, layout.local_rank, table);
  Runner runner(backend, arguments.length,
                allocate_buffers(rows, backend, gpu, layout.local_ranks));
  const std::size_t hosts = find_hosts(backend).size();
  const std::string transport = transport_name(arguments);
  const bool has_sockets = hosts > 1 || (transport != "auto" && transport != "shm");

  // docs/tuning.md gives the format.
  std::ostringstream text;
  text << "gloo_rocm tuning 1\n";
  print_columns(text, {"# ranks", "hosts", "links", "memory", "collective", "from", "algorithm"});

  table << "# microseconds per call; * the library's choice, ! what the file takes instead\n";
  Tuner tuner(backend, runner, table);
  for (const Collective call : arguments.collectives) {
    const auto own_rows = std::ranges::equal_range(rows, call, {}, &Workload::collective);
    for (const auto& [from, algorithm] : tuner.tune(own_rows)) {
      print_columns(text, {concat(backend.size()), concat(hosts), has_sockets ? "sockets" : "shm",
                           gpu ? "device" : "host", concat(name_of(call)), concat(from),
                           concat(name_of(algorithm))});
    }
  }
  text << "end\n";
  if (file) file->write(text.str());
  table << "# wrote " << *arguments.tune << "; set GLOO_ROCM_TUNING to it on every rank\n"
        << std::flush;
  // A launcher ends rank 0 as soon as another rank has ended, so let rank 0 finish writing first.
  backend.barrier();
}

}  // namespace gloo_rocm::bench
