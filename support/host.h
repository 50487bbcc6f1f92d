// What this process knows about the machine that it runs on.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace gloo_rocm {

/// The host's name, for messages.
std::string host_name();

/// An id that is equal in two threads if they share a running kernel and a network namespace. Host
/// names cannot show this, since containers and cloned machines may have the same name.
std::string host_identity();

/// Whether a process of this host has ended, even if its parent has not yet reaped it.
bool has_ended(int pid);

/// The numbers of the cores that the calling thread may run on.
std::vector<int> usable_cores();

/// The tightest CPU quota of this process's cgroups (v1 or v2) and their ancestors, in cores,
/// rounded up; 0 if there is no limit. `root` goes before every path that is read, for tests.
int core_quota(const std::string& root = "");

/// `size` bytes from the kernel's random source, 256 at most, as twice as many hexadecimal digits.
std::string random_hex(std::size_t size);

}  // namespace gloo_rocm
