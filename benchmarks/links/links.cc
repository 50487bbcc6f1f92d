#include "benchmarks/links/links.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "benchmarks/cli/values.h"
#include "benchmarks/links/print.h"
#include "benchmarks/links/tournament.h"
#include "benchmarks/measure/resources.h"
#include "benchmarks/report/outputs.h"
#include "benchmarks/report/report.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

LinkSurvey plan_survey(const std::vector<Host>& hosts) {
  std::vector<Node> nodes;
  const bool is_between_hosts = hosts.size() > 1;
  for (const Host& host : hosts) {
    for (const int rank : std::span(host.ranks).first(is_between_hosts ? 1 : host.ranks.size())) {
      nodes.push_back({rank, host.name});
    }
  }
  return {nodes, is_between_hosts};
}

Memory allocate_messages(const LinkSurvey& survey, Backend& backend, std::uint64_t bytes,
                         const std::optional<Gpu>& gpu) {
  const bool is_node = std::ranges::count(survey.nodes, backend.rank(), &Node::rank) > 0;
  const Workload messages{.bytes = is_node ? bytes : 0, .in_place = false};
  return allocate_buffers({&messages, 1}, backend, gpu,
                          survey.is_between_hosts ? 1 : backend.size());
}

void print_links_header(std::ostream& out, const Report& report, const LinkSurvey& survey) {
  const Arguments& arguments = report.arguments;
  out << "# " << describe_job(report) << '\n'
      << "# links between " << (survey.is_between_hosts ? "each host's lowest rank" : "all ranks")
      << ", " << describe_memory(report) << '\n'
      << "# per link: " << arguments.length.time.count() << " ms of messages of up to "
      << format_size(arguments.sizes.front())
      << (arguments.length.check ? ", checked" : ", no check") << '\n'
      << std::flush;
}

LinksReport report_of(const LinkSurvey& survey, std::uint64_t bytes) {
  const int nodes = survey.links.nodes();
  const LinksReport::Figures empty(nodes, std::vector<std::optional<double>>(nodes));
  LinksReport report{bytes, {}, empty, empty, empty, findings_of(survey)};
  for (const Node& node : survey.nodes) report.ranks.push_back(node.rank);
  for (const auto [from, to] : survey.links.directions()) {
    const Link& link = survey.links[{from, to}];
    report.bandwidth[from][to] = link.bandwidth;
    report.latency[from][to] = link.latency;
    report.loss[from][to] = link.loss;
  }
  return report;
}

}  // namespace

int run_links(const Program& program, const Arguments& arguments, Backend& backend) {
  if (backend.size() < 2) throw InvalidArgument("--links needs two ranks or more.");
  const bool is_reporter = backend.rank() == 0;
  Outputs outputs(arguments.json, backend.rank());
  Report report{program.library, program.version, arguments, backend.size(), find_hosts(backend)};
  LinkSurvey survey = plan_survey(report.hosts);
  const int local_rank = find_host_layout(backend).local_rank;

  OverheadMeter meter(backend);
  const std::optional<Gpu> gpu = choose_gpu(backend, arguments, local_rank, outputs.text);
  const Memory memory = allocate_messages(survey, backend, arguments.sizes.front(), gpu);
  meter.exclude_growth();
  if (gpu) report.gpu = gpu->runtime->describe(gpu->number);
  print_links_header(outputs.text, report, survey);
  {
    std::ostream errors(is_reporter ? std::cerr.rdbuf() : nullptr);
    Progress progress(errors, ::isatty(STDERR_FILENO) == 1);
    measure_links(survey, backend, arguments, memory, progress);
  }
  report.overhead = meter.peak_per_rank(arguments.as_threads);

  if (is_reporter) {
    report.links = report_of(survey, arguments.sizes.front());
    print_matrices(outputs.text, survey);
    print_findings(outputs.text, survey, report.links->findings);
    outputs.finish(to_json(report));
  }
  // A launcher ends rank 0 as soon as another rank fails, so let rank 0 finish writing first.
  const bool has_findings = backend.max(is_reporter && !report.links->findings.empty() ? 1 : 0) > 0;
  std::uint64_t wrong = 0;
  for (const Direction link : survey.links.directions()) wrong += survey.links[link].wrong_bytes;
  if (wrong > 0) throw Error(concat("the check failed; wrong bytes: ", wrong));
  return has_findings && arguments.fails_on_finding ? kExitFinding : 0;
}

}  // namespace gloo_rocm::bench
