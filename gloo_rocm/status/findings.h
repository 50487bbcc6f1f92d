// Says in words what is wrong with a group.
#pragma once

#include <string>
#include <vector>

#include "gloo_rocm/status.h"

namespace gloo_rocm {

/// The likelier causes come first. It reads the group's ranks and stragglers.
std::vector<std::string> list_findings(const GroupStatus& group);

}  // namespace gloo_rocm
