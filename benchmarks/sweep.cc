#include "benchmarks/sweep.h"

#include <filesystem>
#include <fstream>
#include <iostream>

#include "benchmarks/footprint.h"
#include "benchmarks/meter.h"
#include "benchmarks/report.h"
#include "benchmarks/rows.h"
#include "benchmarks/site.h"
#include "support/descriptor.h"
#include "support/host.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

// Where the table and the JSON go: nowhere, except on rank 0.
class Outputs {
 public:
  Outputs(const std::optional<std::string>& json_path, int rank) {
    if (rank != 0) return;
    table.rdbuf(json_path == kStandardOutput ? std::cerr.rdbuf() : std::cout.rdbuf());
    if (!json_path) return;
    if (json_path == kStandardOutput) {
      json.rdbuf(std::cout.rdbuf());
    } else if (file_.open(*json_path, std::ios::app) != nullptr) {
      path_ = *json_path;
      json.rdbuf(&file_);
    } else {
      throw InvalidArgument(
          concat("--json: cannot write ", *json_path, ": ", describe_errno(errno)));
    }
  }

  // An earlier run's file is kept until this one has results to replace it with.
  void finish(const Report& report) {
    print_footer(table, report);
    if (std::error_code error; std::filesystem::is_regular_file(path_, error)) {
      std::filesystem::resize_file(path_, 0, error);
      if (error) throw_system_error("cannot write the JSON", error.value());
    }
    print_json(json, report);
    if (json.rdbuf() != nullptr && !json) throw_system_error("cannot write the JSON");
    if (table.rdbuf() != nullptr && !table.flush()) throw Error("cannot write the table");
  }

  std::ostream table{nullptr};
  std::ostream json{nullptr};

 private:
  std::string path_;
  std::filebuf file_;
};

}  // namespace

void run_sweep(const Program& program, const Arguments& arguments, Group& group) {
  const std::vector<Workload> rows = rows_of(arguments, group.size());
  Outputs outputs(arguments.json, group.rank());
  const Site site = find_site(group, host_name());

  const std::int64_t before = resident_memory();
  const std::optional<Gpu> gpu = choose_gpu(group, arguments, site.local_rank, outputs.table);
  Meter meter(group, arguments.effort, make_memory(rows, group, gpu, site.local_ranks));
  const std::int64_t own_memory = resident_memory() - before;

  Report report{program.library, program.version, arguments, host_name(), group.size(), site.hosts};
  if (gpu) report.gpu = gpu->backend->describe(gpu->number);
  print_header(outputs.table, report);

  std::uint64_t wrong = 0;
  for (const Workload& work : rows) {
    const Row& row = report.rows.emplace_back(meter.measure(work));
    print_row(outputs.table, report, row);
    wrong += row.wrong.value_or(0);
  }

  const auto overhead = static_cast<double>(peak_resident_memory() - own_memory);
  report.overhead = static_cast<std::int64_t>(group.max(overhead));
  outputs.finish(report);

  // A launcher ends rank 0 as soon as another fails, so let it finish writing first.
  group.max(0);
  if (wrong > 0) throw Error(concat("the check failed; wrong elements: ", wrong));
}

}  // namespace gloo_rocm::bench
