#include "benchmarks/sweep.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <set>

#include "benchmarks/footprint.h"
#include "benchmarks/meter.h"
#include "benchmarks/report.h"
#include "benchmarks/rows.h"
#include "benchmarks/sizes.h"
#include "support/descriptor.h"
#include "support/host.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

struct Layout {
  int hosts;
  int local_rank;
  int local_ranks;
};

// Asking the ranks works under every launcher, whatever variables it sets.
Layout find_layout(Group& group) {
  std::vector<double> hosts(group.size());
  const auto own = hosts.begin() + group.rank();
  *own = static_cast<double>(std::hash<std::string>{}(host_name()));
  group.take_max(hosts);
  return {.hosts = static_cast<int>(std::set(hosts.begin(), hosts.end()).size()),
          .local_rank = static_cast<int>(std::count(hosts.begin(), own, *own)),
          .local_ranks = static_cast<int>(std::ranges::count(hosts, *own))};
}

// Tells `notes` why a GPU is passed over.
std::optional<Gpu> choose_gpu(Group& group, const Arguments& arguments, int local_rank,
                              std::ostream& notes) {
  if (arguments.memory == MemoryKind::host) return std::nullopt;
  std::optional<Gpu> gpu;
  try {
    gpu = group.find_gpu(local_rank);
  } catch (const DeviceError& error) {
    if (arguments.memory == MemoryKind::device) {
      throw InvalidArgument(concat(
          arguments.gloo ? arguments.gloo->benchmark + " on device memory" : "--memory device",
          ": ", error.what()));
    }
    notes << "# host memory, since there is no usable GPU: " << error.what() << '\n';
  }
  const bool any_lacks = group.max(gpu ? 0 : 1) > 0;
  return any_lacks ? std::nullopt : gpu;
}

// Linux grants more memory than it has, and then kills whichever process it likes.
void require_host_memory(std::uint64_t bytes, std::int64_t buffers) {
  const std::optional<std::int64_t> available = available_memory();
  if (!available || bytes <= static_cast<std::uint64_t>(*available / buffers)) return;
  throw InvalidArgument(concat("--sizes: cannot allocate ", buffers, " x ", format_size(bytes),
                               " on ", host_name(), ", which has ", *available >> 20,
                               " MiB available"));
}

Memory make_memory(std::span<const Workload> rows, Group& group, std::optional<Gpu> gpu,
                   int local_ranks) {
  const std::uint64_t bytes = std::ranges::max(rows, {}, &Workload::bytes).bytes;
  const int buffers = std::ranges::max(rows, {}, &Workload::buffers).buffers();
  if (!gpu) require_host_memory(bytes, std::int64_t{local_ranks} * buffers);
  // No rank may use up memory while another is still looking at how much is left.
  group.max(0);
  return {buffers, bytes, gpu};
}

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
  const Layout layout = find_layout(group);

  const std::int64_t before = resident_memory();
  const std::optional<Gpu> gpu = choose_gpu(group, arguments, layout.local_rank, outputs.table);
  Meter meter(group, arguments.effort, make_memory(rows, group, gpu, layout.local_ranks));
  const std::int64_t own_memory = resident_memory() - before;

  Report report{program.library, program.version, arguments,
                host_name(),     group.size(),    layout.hosts};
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
