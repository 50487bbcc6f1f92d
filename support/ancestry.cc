#include "support/ancestry.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

std::vector<std::string> read_entries(const auto& process, const char* file, char separator) {
  std::ifstream stream(concat("/proc/", process, "/", file));
  std::vector<std::string> entries;
  for (std::string entry; std::getline(stream, entry, separator);) entries.push_back(entry);
  return entries;
}

int parent_of(int pid) {
  constexpr std::string_view kLabel = "PPid:";
  for (const std::string& line : read_entries(pid, "status", '\n')) {
    if (line.starts_with(kLabel))
      return static_cast<int>(to_integer(line.substr(kLabel.size())).value_or(0));
  }
  return 0;
}

}  // namespace

int count_generations(std::initializer_list<const char*> names) {
  std::vector<int> lineage = ancestors();
  lineage.insert(lineage.begin(), ::getpid());
  const auto origin = std::ranges::find_if_not(lineage, [names](int pid) {
    const std::vector<std::string> entries = read_entries(pid, "environ", '\0');
    return std::ranges::all_of(names, [&entries](const char* name) {
      const char* value = std::getenv(name);
      return value == nullptr || std::ranges::count(entries, concat(name, "=", value)) > 0;
    });
  });
  return static_cast<int>(origin - lineage.begin());
}

std::optional<std::string> initial_value(const char* name) {
  const std::string label = concat(name, "=");
  for (const std::string& entry : read_entries("self", "environ", '\0')) {
    if (entry.starts_with(label)) return std::string(trim(entry.substr(label.size())));
  }
  return std::nullopt;
}

std::vector<int> ancestors() {
  // A process id that is reused during the walk could lead in a circle.
  constexpr std::size_t kMostAncestors = 100;
  std::vector<int> pids;
  for (int pid = ::getppid(); pid != 0 && pids.size() < kMostAncestors; pid = parent_of(pid))
    pids.push_back(pid);
  return pids;
}

std::vector<std::string> command_line_of(int pid) {
  return read_entries(pid, "cmdline", '\0');
}

}  // namespace gloo_rocm
