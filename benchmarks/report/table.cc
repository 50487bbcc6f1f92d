// The report as a table.

#include <algorithm>
#include <array>
#include <iomanip>
#include <sstream>

#include "benchmarks/cli/values.h"
#include "benchmarks/report/report.h"
#include "benchmarks/report/wording.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

struct Column {
  const char* title;
  int width;
  bool is_time = false;
};

constexpr auto kColumns = std::to_array<Column>({{"collective", 18},
                                                 {"size", 9},
                                                 {"algorithm", 18},
                                                 {"median", 11, true},
                                                 {"p99", 11, true},
                                                 {"mean", 11, true},
                                                 {"algbw GB/s", 10},
                                                 {"busbw GB/s", 10},
                                                 {"wrong", 6},
                                                 {"queue", 9, true}});

std::string describe_slowest(const Report& report, const Row& row) {
  const auto host = std::ranges::find_if(report.hosts, [&row](const Host& each) {
    return std::ranges::binary_search(each.ranks, row.slowest_rank);
  });
  return describe_rank(row.slowest_rank, host->name);
}

// The flags that matter to the listed collectives.
std::string describe_calls(const Arguments& arguments) {
  const Workload& work = arguments.work;
  const auto any = [&](auto test) { return std::ranges::any_of(arguments.collectives, test); };
  std::ostringstream text;
  if (any(takes_data)) text << name_of(work.type) << ", ";
  if (any(takes_op)) text << name_of(work.op) << ", ";
  if (work.op == ReduceOp::scaled_sum) text << "factor " << work.factor << ", ";
  if (any(takes_root)) text << "root " << work.root << ", ";
  if (any([](Collective call) { return takes_output(call) && !is_message(call); })) {
    text << (work.in_place ? "in place, " : "out of place, ");
  }
  if (any(takes_tensors)) text << counted(work.tensors, "tensor") << ", ";
  if (any(takes_replicas)) text << counted(work.replicas, "replica") << ", ";
  if (work.messages > 1) text << work.messages << " messages per call, ";
  if (work.in_flight > 0) text << counted(work.in_flight, "call") << " in flight, ";
  if (work.is_enqueued) {
    text << (work.is_captured ? "replayed in graphs" : "queued in batches") << " of up to "
         << counted(work.batch, "call") << ", ";
  }
  if (work.groups > 1) text << work.groups << " groups, ";
  return text.str();
}

// Only queued calls have the last of the `cells`. The slowest rank follows, at any width.
void print_cells(std::ostream& out, const Report& report,
                 const std::array<std::string, kColumns.size()>& cells, std::string_view slowest) {
  const std::size_t columns = cells.size() - (report.arguments.work.is_enqueued ? 0 : 1);
  for (std::size_t i = 0; i < columns; ++i) {
    out << (i == 0 ? "" : " ") << std::setw(kColumns[i].width) << cells[i];
  }
  if (report.arguments.shows_slowest) out << "  " << slowest;
  out << '\n' << std::flush;
}

}  // namespace

std::string describe_job(const Report& report) {
  const Arguments& arguments = report.arguments;
  const std::vector<Host>& hosts = report.hosts;
  return concat(report.library, ' ', report.version, ": ", counted(report.ranks, "rank"),
                arguments.as_threads ? " as threads" : "", " on ",
                hosts.size() == 1 ? printable(hosts[0].name) : counted(std::ssize(hosts), "host"),
                arguments.bind ? ", bound to cores of their own" : "", ", transport ",
                transport_name(arguments));
}

std::string describe_memory(const Report& report) {
  return report.gpu.empty() ? "host memory" : "device memory on " + report.gpu;
}

void print_header(std::ostream& out, const Report& report) {
  const Arguments& arguments = report.arguments;
  const RunLength& length = arguments.length;
  out << "# " << describe_job(report) << ", algorithm " << arguments.algorithm << '\n';
  out << "# " << describe_calls(arguments) << describe_memory(report) << '\n';
  const char* iterations = arguments.work.is_enqueued ? "batches" : "calls";
  out << "# per row: " << length.warmup << " warm-up " << iterations << ", "
      << (length.iterations ? concat(*length.iterations, " timed")
                            : concat(length.time.count(), " ms of timed ", iterations))
      << (length.check ? ", 1 checked" : ", no check") << "; times are the slowest rank's\n";
  if (arguments.gloo) {
    out << "# Gloo's " << arguments.gloo->benchmark << " runs as "
        << name_of(arguments.collectives.front()) << ", with the algorithm that each row names\n";
    for (const std::string& note : arguments.gloo->notes) out << "# note: " << note << '\n';
  }

  const char* unit = arguments.shows_nanoseconds ? " ns" : " us";
  std::array<std::string, kColumns.size()> titles;
  std::ranges::transform(kColumns, titles.begin(), [unit](const Column& column) {
    return concat(column.title, column.is_time ? unit : "");
  });
  print_cells(out, report, titles, "slowest");
}

void print_row(std::ostream& out, const Report& report, const Row& row) {
  const auto time = [&report](double microseconds) {
    return report.arguments.shows_nanoseconds ? decimal(1000 * microseconds, 0)
                                              : decimal(microseconds, 2);
  };
  print_cells(out, report,
              {std::string(name_of(row.work.collective)), format_size(row.work.bytes),
               row.algorithm, time(row.times.median), time(row.times.p99), time(row.times.mean),
               decimal(row.bandwidth.algorithm, 3), decimal(row.bandwidth.bus, 3),
               row.wrong ? concat(*row.wrong) : "-", row.queue_time ? time(*row.queue_time) : "-"},
              describe_slowest(report, row));
}

void print_footer(std::ostream& out, const Report& report) {
  out << "# peak host memory per rank beyond the benchmark's buffers: "
      << decimal(static_cast<double>(report.overhead) / (1 << 20), 1) << " MiB\n"
      << std::flush;
}

}  // namespace gloo_rocm::bench
