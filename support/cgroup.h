// The limit that cgroups put on this process's CPU time, as containers and batch systems set it.
#pragma once

#include <string>

namespace gloo_rocm {

/// The tightest quota of this process's cgroups (v1 or v2) and their ancestors, in cores, rounded
/// up; 0 if there is none. `root` goes before every path that is read.
int read_cgroup_quota(const std::string& root);

}  // namespace gloo_rocm
