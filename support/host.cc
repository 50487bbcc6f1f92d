#include "support/host.h"

#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "support/descriptor.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// Empty if the file cannot be read.
std::string read_text(const std::string& path) {
  std::ifstream file(path);
  std::string text;
  std::getline(file, text, '\0');
  return text;
}

// 0 if there is no such file.
std::uint64_t inode_of(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

bool lists_cpu(std::string_view controllers) {
  return concat(",", controllers, ",").find(",cpu,") != std::string::npos;
}

// Each line of `memberships` is "number:controllers:path". Version 2 lists no controllers.
std::string_view find_cgroup(std::string_view memberships, bool is_v2) {
  for (std::string_view line : split(memberships, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    if (is_v2 ? controllers.empty() : lists_cpu(controllers))
      return line.substr(line.find(':') + 1);
  }
  return {};
}

// No limit is written as "max" in version 2 and as -1 in version 1.
void add_quota(const std::string& directory, bool is_v2, std::vector<CpuQuota>& quotas) {
  const std::string text = is_v2 ? read_text(directory + "/cpu.max")
                                 : read_text(directory + "/cpu.cfs_quota_us") + " " +
                                       read_text(directory + "/cpu.cfs_period_us");
  const std::vector<std::string_view> words = split(text, " ");
  if (words.size() != 2) return;
  const std::int64_t quota = to_integer(words[0]).value_or(0);
  const std::int64_t period = to_integer(words[1]).value_or(0);
  if (quota <= 0 || period <= 0) return;
  const std::uint64_t cgroup = inode_of(directory);
  const auto cores = static_cast<int>(std::min<std::int64_t>((quota - 1) / period + 1, INT_MAX));
  // A hierarchy may be mounted more than once.
  if (std::ranges::count(quotas, cgroup, &CpuQuota::cgroup) == 0) quotas.push_back({cgroup, cores});
}

}  // namespace

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 2> name{};
  return ::gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

std::string host_identity() {
  const std::string boot(trim(read_text("/proc/sys/kernel/random/boot_id")));
  // Sandboxes may hide parts of /proc. The rest is still the same for all processes in one sandbox.
  std::uint64_t network = inode_of("/proc/thread-self/ns/net");
  if (network == 0) network = inode_of("/proc/self/ns/net");
  return concat(boot.empty() ? host_name() : boot, "/", network);
}

std::uint64_t pid_namespace() {
  return inode_of("/proc/self/ns/pid");
}

bool has_ended(int pid) {
  if (::kill(pid, 0) != 0) return errno == ESRCH;
  const std::string status = read_text(concat("/proc/", pid, "/stat"));
  // In /proc/<pid>/stat the state follows the name. A process whose main thread is a zombie has not
  // ended while its other threads run.
  const std::size_t name_end = status.rfind(") ");
  std::error_code ignored;
  const std::filesystem::directory_iterator threads(concat("/proc/", pid, "/task"), ignored);
  return name_end != status.npos && status[name_end + 2] == 'Z' && std::distance(threads, {}) <= 1;
}

std::vector<int> usable_cores() {
  // One cpu_set_t holds 1024 cores, and the kernel refuses a mask shorter than the kernel's own.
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

std::vector<CpuQuota> cpu_quotas(const std::string& root) {
  const std::string memberships = read_text(root + "/proc/self/cgroup");
  const std::string mounts = read_text(root + "/proc/self/mountinfo");
  std::vector<CpuQuota> quotas;
  for (const std::string_view mount : split(mounts, "\n")) {
    // "id parent device subtree mount-point ... - type source options"
    const std::vector<std::string_view> fields = split(mount, " ");
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool is_v2 = type == "cgroup2";
    if (!is_v2 && !(type == "cgroup" && lists_cpu(fields.back()))) continue;

    // A container may have only its own subtree mounted, yet see its group's whole path.
    std::string_view group = find_cgroup(memberships, is_v2);
    if (!group.starts_with(fields[3])) continue;
    group.remove_prefix(fields[3].size());

    std::string directory = concat(root, fields[4]);
    add_quota(directory, is_v2, quotas);
    for (const std::string_view child : split(group, "/")) {
      directory += concat("/", child);
      add_quota(directory, is_v2, quotas);
    }
  }
  return quotas;
}

std::uint64_t random_number() {
  return std::stoull(random_hex(sizeof(std::uint64_t)), nullptr, 16);
}

std::string random_hex(std::size_t size) {
  std::string bytes(size, '\0');
  if (::getentropy(bytes.data(), size) != 0) throw_system_error("cannot get random bytes");
  return to_hex(bytes);
}

}  // namespace gloo_rocm
