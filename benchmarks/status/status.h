// The answer to --status in its three forms: a table, JSON and Prometheus's text format.
#pragma once

#include <chrono>
#include <ostream>
#include <string>

#include "gloo_rocm/tools.h"

namespace gloo_rocm::bench {

inline double in_seconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double>(time).count();
}

void print_status(std::ostream& out, const tools::RunningJobs& jobs);
void print_metrics(std::ostream& out, const tools::RunningJobs& jobs);
std::string to_json(const tools::RunningJobs& jobs);

}  // namespace gloo_rocm::bench
