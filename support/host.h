// What this process knows about the machine that it runs on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace gloo_rocm {

/// The host's name, for messages.
std::string host_name();

/// An id that is equal in two threads if they share a running kernel and a network namespace. Host
/// names cannot show this, since containers may have any name. It is also equal on clones of a
/// running virtual machine, which only a ProcessMarker tells apart.
std::string host_identity();

/// An id of this process's pid namespace among those of its kernel, or 0 if it is hidden.
std::uint64_t pid_namespace();

/// Whether a process of this pid namespace has ended, even if its parent has not yet reaped it.
bool has_ended(int pid);

/// The numbers of the cores that the calling thread may run on.
std::vector<int> usable_cores();

/// A limit on the CPU time that all processes in and below a cgroup use together.
struct CpuQuota {
  std::uint64_t cgroup;  ///< The same for all containers of a kernel, which the path is not.
  int cores;             ///< Rounded up.
};

/// The quotas of this process's cgroups (v1 or v2) and of their ancestors. `root` goes before every
/// path that is read, for tests.
std::vector<CpuQuota> cpu_quotas(const std::string& root = "");

/// From the kernel's random source.
std::uint64_t random_number();

/// `size` bytes from the kernel's random source, 256 at most, as twice as many hexadecimal digits.
std::string random_hex(std::size_t size);

}  // namespace gloo_rocm
