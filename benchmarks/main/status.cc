#include "benchmarks/main/status.h"

#include <algorithm>

#include "benchmarks/report/outputs.h"
#include "benchmarks/report/wording.h"
#include "benchmarks/status/status.h"
#include "support/host.h"

namespace gloo_rocm::bench {

// A program that collects metrics or JSON runs between jobs too, so for it no job is no error.
int run_status(const Arguments& arguments) {
  Outputs outputs(arguments.json);
  const tools::RunningJobs jobs =
      tools::ask_running_jobs(arguments.options.timeout.value_or(kStatusTimeout));
  if (jobs.groups.empty() && jobs.findings.empty() && !arguments.json && !arguments.prometheus) {
    throw Error(concat("no job of this user runs on ", printable(host_name()),
                       ". Run --status as the job's user, on one of its hosts, and inside its "
                       "container if that has a network of its own."));
  }
  arguments.prometheus ? print_metrics(outputs.text, jobs) : print_status(outputs.text, jobs);
  outputs.finish(arguments.json ? to_json(jobs) : "");
  const bool has_finding =
      !jobs.findings.empty() ||
      std::ranges::any_of(jobs.groups, [](const auto& group) { return !group.findings.empty(); });
  return arguments.fails_on_finding && has_finding ? kExitFinding : 0;
}

}  // namespace gloo_rocm::bench
