#include "support/cgroup.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <string_view>
#include <vector>

#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

constexpr std::int64_t kUnlimited = std::numeric_limits<int>::max();

// Empty if the file cannot be read.
std::string read_text(const std::string& path) {
  std::ifstream file(path);
  std::string text;
  std::getline(file, text, '\0');
  return text;
}

bool lists_cpu(std::string_view controllers) {
  return concat(",", controllers, ",").find(",cpu,") != std::string::npos;
}

// Each line of `memberships` is "number:controllers:path". Version 2 lists no controllers.
std::string_view find_group(std::string_view memberships, bool is_v2) {
  for (std::string_view line : split(memberships, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    if (is_v2 ? controllers.empty() : lists_cpu(controllers))
      return line.substr(line.find(':') + 1);
  }
  return {};
}

// No limit is written as "max" in version 2 and as -1 in version 1.
std::int64_t quota_in(const std::string& directory, bool is_v2) {
  const std::string text = is_v2 ? read_text(directory + "/cpu.max")
                                 : read_text(directory + "/cpu.cfs_quota_us") + " " +
                                       read_text(directory + "/cpu.cfs_period_us");
  const std::vector<std::string_view> words = split(text, " ");
  if (words.size() != 2) return kUnlimited;
  const std::int64_t quota = to_integer(words[0]).value_or(0);
  const std::int64_t period = to_integer(words[1]).value_or(0);
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : kUnlimited;
}

}  // namespace

int read_cgroup_quota(const std::string& root) {
  const std::string memberships = read_text(root + "/proc/self/cgroup");
  const std::string mounts = read_text(root + "/proc/self/mountinfo");
  std::int64_t tightest = kUnlimited;
  for (const std::string_view mount : split(mounts, "\n")) {
    // "id parent device subtree mount-point ... - type source options"
    const std::vector<std::string_view> fields = split(mount, " ");
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool is_v2 = type == "cgroup2";
    if (!is_v2 && !(type == "cgroup" && lists_cpu(fields.back()))) continue;

    // A container may have only its own subtree mounted, yet see its group's whole path.
    std::string_view group = find_group(memberships, is_v2);
    if (!group.starts_with(fields[3])) continue;
    group.remove_prefix(fields[3].size());

    std::string directory = concat(root, fields[4]);
    tightest = std::min(tightest, quota_in(directory, is_v2));
    for (const std::string_view child : split(group, "/")) {
      directory += concat("/", child);
      tightest = std::min(tightest, quota_in(directory, is_v2));
    }
  }
  return tightest == kUnlimited ? 0 : static_cast<int>(tightest);
}

}  // namespace gloo_rocm
