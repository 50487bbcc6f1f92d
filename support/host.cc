#include "support/host.h"

#include <sched.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "support/cgroup.h"
#include "support/descriptor.h"
#include "support/text.h"

namespace gloo_rocm {

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 2> name{};
  return ::gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

std::string host_identity() {
  std::string boot;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), boot);
  // Sandboxes may hide parts of /proc. What is left is still the same for all who are inside.
  struct stat network{};
  if (::stat("/proc/thread-self/ns/net", &network) != 0) ::stat("/proc/self/ns/net", &network);
  return concat(boot.empty() ? host_name() : boot, "/", network.st_ino);
}

bool has_ended(int pid) {
  if (::kill(pid, 0) != 0) return errno == ESRCH;
  std::string status;
  std::getline(std::ifstream(concat("/proc/", pid, "/stat")), status);
  // The state follows the name. With other threads still running, a zombie has not ended.
  const std::size_t name_end = status.rfind(") ");
  std::error_code ignored;
  const std::filesystem::directory_iterator threads(concat("/proc/", pid, "/task"), ignored);
  return name_end != status.npos && status[name_end + 2] == 'Z' && std::distance(threads, {}) <= 1;
}

std::vector<int> usable_cores() {
  // One cpu_set_t holds 1024 cores, and the kernel refuses a mask that is shorter than its own.
  std::array<cpu_set_t, 16> mask{};
  if (::sched_getaffinity(0, sizeof mask, mask.data()) != 0) {
    throw_system_error("cannot read which cores this thread may use");
  }
  std::vector<int> cores;
  for (int core = 0; core < static_cast<int>(mask.size()) * CPU_SETSIZE; ++core) {
    if (CPU_ISSET_S(core, sizeof mask, mask.data())) cores.push_back(core);
  }
  return cores;
}

int core_quota() {
  return read_cgroup_quota("");
}

std::string random_hex(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t filled = 0; filled < size;) {
    const ssize_t count = ::getrandom(&bytes[filled], size - filled, 0);
    if (count < 0 && errno != EINTR) throw_system_error("cannot get random bytes");
    if (count > 0) filled += static_cast<std::size_t>(count);
  }
  return to_hex(bytes);
}

}  // namespace gloo_rocm
