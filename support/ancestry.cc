#include "support/ancestry.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

std::vector<std::string> read_entries(int pid, const char* file, char separator) {
  std::ifstream stream(concat("/proc/", pid, "/", file));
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

Inheritance trace_variables(std::initializer_list<const char*> names) {
  // A process id that is reused during the walk could lead in a circle.
  constexpr int kMostGenerations = 100;
  Inheritance result{.origin = ::getpid()};
  while (result.origin != 0 && result.generations < kMostGenerations) {
    const std::vector<std::string> entries = read_entries(result.origin, "environ", '\0');
    const auto was_inherited = [&entries](const char* name) {
      const char* value = std::getenv(name);
      return value == nullptr || std::ranges::count(entries, concat(name, "=", value)) > 0;
    };
    if (!std::ranges::all_of(names, was_inherited)) break;
    result = {result.generations + 1, parent_of(result.origin)};
  }
  return result;
}

std::vector<std::string> command_line_of(int pid) {
  return read_entries(pid, "cmdline", '\0');
}

}  // namespace gloo_rocm
