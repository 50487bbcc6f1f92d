// Asks the user's processes on this host for the status of all their groups.
#pragma once

#include <chrono>

#include "gloo_rocm/tools.h"

namespace gloo_rocm {

/// As tools::ask_running_jobs().
tools::RunningJobs ask_status_servers(std::chrono::milliseconds timeout);

}  // namespace gloo_rocm
