// The answer to --info: the first thing to read when an installation misbehaves.
#pragma once

#include <string>

namespace gloo_rocm::bench {

/// What was built in, what was loaded, the GPUs and interfaces, and each problem with its remedy.
std::string describe_installation();

}  // namespace gloo_rocm::bench
