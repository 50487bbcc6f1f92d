// Puts the faults of the links in words, and blames a host in place of all its links.
#pragma once

#include <string>
#include <vector>

#include "benchmarks/links/matrix.h"
#include "benchmarks/report/links.h"

namespace gloo_rocm::bench {

/// The measurements of a whole run.
struct LinkSurvey {
  std::vector<Node> nodes;

  /// Whether each node stands for a host. Otherwise the nodes are the ranks of one host.
  bool is_between_hosts = true;

  LinkMatrix links{static_cast<int>(nodes.size())};
};

/// The confirmed faults. The gravest kind comes first, and hosts come before links.
std::vector<Finding> findings_of(const LinkSurvey& survey);

/// The closing sentence of a run without a finding.
std::string describe_health(const LinkSurvey& survey);

}  // namespace gloo_rocm::bench
