// What this process knows about the machine that it runs on.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace gloo_rocm {

/// The host's name, for messages.
std::string host_name();

/// Equal in two threads that share a running kernel and a network namespace. Host names cannot
/// tell that: containers and cloned machines share them.
std::string host_identity();

/// Whether a process of this host has ended, even if its parent has not yet been told.
bool has_ended(int pid);

/// The numbers of the cores that the calling thread may run on.
std::vector<int> usable_cores();

/// How many cores' worth of time this process's cgroups allow, rounded up; 0 if there is no limit.
int core_quota();

/// `size` bytes from the kernel's random source, as twice as many hexadecimal digits.
std::string random_hex(std::size_t size);

}  // namespace gloo_rocm
