#include "benchmarks/tuner.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <set>
#include <sstream>

#include "benchmarks/meter.h"
#include "benchmarks/rows.h"
#include "benchmarks/site.h"
#include "benchmarks/sizes.h"
#include "benchmarks/switch_points.h"
#include "gloo_rocm/plan/tuning.h"
#include "support/descriptor.h"
#include "support/host.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

constexpr int kTurns = 3;

// In a larger group, algorithms that link every rank to every other are not tried.
constexpr int kLargestFullMesh = 64;

bool is_plain(Collective call) {
  return plain_form(call) == call && !is_message(call);
}

class Tuner {
 public:
  Tuner(Group& group, Meter& meter, std::ostream& table)
      : group_(group), meter_(meter), table_(table) {}

  // `rows` are one collective's, in ascending sizes.
  std::vector<SwitchPoint> tune(std::span<const Workload> rows) {
    constexpr auto kAll = enumerators<Algorithm>();
    rivals_ = {kAll.begin() + 1, kAll.end()};
    if (group_.size() > kLargestFullMesh) {
      for (const Algorithm wide : {Algorithm::all_pairs, Algorithm::star, Algorithm::direct})
        rivals_.erase(wide);
    }
    std::vector<Trial> trials;
    for (const Workload& work : rows) {
      const Trial& trial = trials.emplace_back(try_all(work));
      print(work, trial);
      for (const auto& [algorithm, time] : trial.microseconds) {
        if (trials.size() > 1 && is_beaten(algorithm, trials.end()[-2], trial))
          rivals_.erase(algorithm);
      }
    }
    return switch_points_of(trials);
  }

 private:
  // The algorithms take turns, so that a busy moment does not decide.
  Trial try_all(Workload work) {
    work.algorithm = Algorithm::automatic;
    // A root that runs ahead would hide the latency of a long chain.
    work.is_in_step = takes_root(work.collective);
    std::map<Algorithm, std::vector<double>> times;
    const double first = measure(work);
    const Method usual = meter_.method();
    Trial trial{work.bytes / (takes_shares(work.collective) ? work.ranks : 1),
                parse_enum<Algorithm>("the algorithm", usual.algorithm)};
    times[trial.usual].push_back(first);
    for (const Algorithm rival : std::set(rivals_)) {
      if (rival == trial.usual) continue;
      work.algorithm = rival;
      try {
        const double time = measure(work);
        if (keeps_order(work, usual)) times[rival].push_back(time);
      } catch (const InvalidArgument&) {
        rivals_.erase(rival);  // It is not one for this collective or operator.
      }
    }
    for (int turn = 1; turn < kTurns; ++turn) {
      for (auto& [algorithm, samples] : times) {
        work.algorithm = algorithm;
        samples.push_back(measure(work));
      }
    }
    for (auto& [algorithm, samples] : times) {
      std::ranges::sort(samples);
      trial.microseconds[algorithm] = samples[kTurns / 2];
    }
    return trial;
  }

  // Whether the library would take the algorithm that has just run in place of its own.
  bool keeps_order(const Workload& work, const Method& usual) const {
    if (!work.reduces() || meter_.method().promise == Promise::ordered) return true;
    return usual.promise != Promise::ordered &&
           usual.algorithm != name_of(Algorithm::hierarchical) &&
           usual.algorithm != name_of(Algorithm::multilevel);
  }

  double measure(const Workload& work) {
    const Row row = meter_.measure(work);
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
             << (algorithm == trial.usual ? "*"
                 : is_taken               ? "!"
                                          : "")
             << ' ' << time;
    }
    table_ << '\n' << std::flush;
  }

  Group& group_;
  Meter& meter_;
  std::ostream& table_;
  std::set<Algorithm> rivals_;
};

void print_columns(std::ostream& out, const std::array<std::string, 7>& words) {
  constexpr std::array kWidths{7, 5, 7, 6, 14, 10, 0};
  for (std::size_t i = 0; i < words.size(); ++i)
    out << std::left << std::setw(kWidths[i]) << words[i] << (i + 1 < words.size() ? " " : "\n");
}

// Jobs may be reading the old file, so the new one takes its place whole.
class Replacement {
 public:
  explicit Replacement(std::string path) : path_(std::move(path)) {
    std::error_code error;
    const bool is_special =
        std::filesystem::exists(path_, error) && !std::filesystem::is_regular_file(path_, error);
    if (is_special) throw InvalidArgument(concat("--tune: ", path_, " is no regular file"));
    if (!std::ofstream(draft_))
      throw InvalidArgument(concat("--tune: cannot write ", path_, ": ", describe_errno(errno)));
    std::filesystem::remove(draft_, error);
  }

  void write(const std::string& text) const {
    std::ofstream file(draft_);
    file << text;
    file.close();
    if (file && std::rename(draft_.c_str(), path_.c_str()) == 0) return;
    const int code = errno;
    std::remove(draft_.c_str());
    throw_system_error(concat("cannot write ", path_), code);
  }

 private:
  std::string path_;
  std::string draft_ = concat(path_, ".", ::getpid(), ".new");
};

}  // namespace

void complete_for_tuning(Arguments& arguments,
                         const std::function<bool(const char* flag)>& was_given) {
  for (const char* flag : {"--algorithm", "--groups", "--in-flight", "--json"}) {
    if (was_given(flag)) throw InvalidArgument(concat("--tune excludes ", flag, '.'));
  }
  if (arguments.gloo)
    throw InvalidArgument(concat("--tune excludes ", arguments.gloo->benchmark, '.'));
  if (!was_given("--collective")) arguments.collectives = every_collective();
  std::set<Collective> plain;
  std::ranges::copy_if(arguments.collectives, std::inserter(plain, plain.end()), is_plain);
  if (plain.empty()) {
    throw InvalidArgument(
        "--tune measures the plain collectives, whose rules also serve their other forms. Messages "
        "have no algorithms.");
  }
  arguments.collectives.assign(plain.begin(), plain.end());
  if (arguments.sizes.empty()) arguments.sizes = parse_sizes("16:16M:4");
  std::ranges::sort(arguments.sizes);
  if (!was_given("--time")) arguments.effort.time = std::chrono::milliseconds(20);
  if (!was_given("--warmup")) arguments.effort.warmup = 2;
  arguments.options.tuning = "";  // The rivals are measured against the library's own choice.
}

void run_tuner(const Arguments& arguments, Group& group) {
  using Format = TuningFormat;
  std::optional<Replacement> file;
  if (group.rank() == 0) file.emplace(*arguments.tune);
  std::ostream table(group.rank() == 0 ? std::cout.rdbuf() : nullptr);

  const std::vector<Workload> rows = rows_of(arguments, group.size());
  const Site site = find_site(group, host_name());
  const std::optional<Gpu> gpu = choose_gpu(group, arguments, site.local_rank, table);
  Meter meter(group, arguments.effort, make_memory(rows, group, gpu, site.local_ranks));
  const int hosts = find_site(group, host_identity()).hosts;
  const std::string transport = transport_name(arguments);
  const bool has_sockets = hosts > 1 || (transport != "auto" && transport != "shm");

  std::ostringstream text;
  text << Format::kTitle << ' ' << Format::kVersion << '\n';
  std::array<std::string, 7> words;
  std::ranges::copy(Format::kColumns, words.begin());
  words[0].insert(0, "# ");
  print_columns(text, words);

  table << "# microseconds per call; * the library's choice, ! what the file takes instead\n";
  Tuner tuner(group, meter, table);
  for (const Collective call : arguments.collectives) {
    const auto own_rows = std::ranges::equal_range(rows, call, {}, &Workload::collective);
    for (const auto& [from, algorithm] : tuner.tune(own_rows)) {
      print_columns(
          text, {concat(group.size()), concat(hosts), concat(Format::kLinks[has_sockets ? 1 : 0]),
                 concat(Format::kMemories[gpu ? 1 : 0]), concat(name_of(call)), concat(from),
                 concat(name_of(algorithm))});
    }
  }
  text << Format::kEnd << '\n';
  if (file) file->write(text.str());
  table << "# wrote " << *arguments.tune << "; set GLOO_ROCM_TUNING to it on every rank\n"
        << std::flush;
  // A launcher ends rank 0 as soon as another has ended, so let it finish writing first.
  group.max(0);
}

}  // namespace gloo_rocm::bench
