// What this process holds, as the kernel counts it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <string>

namespace gloo_rocm {

inline std::ptrdiff_t entries_in(const char* directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}

inline std::ptrdiff_t open_descriptors() {
  return entries_in("/proc/self/fd");
}

inline int shared_segments() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);)
    count += line.find("memfd:gloo_rocm") != line.npos ? 1 : 0;
  return count;
}

/// A number from a status file, such as "VmRSS:" in KiB.
inline std::size_t status_of(const std::string& field,
                             const std::filesystem::path& file = "/proc/self/status") {
  std::ifstream status(file);
  std::size_t value = 0;
  for (std::string word; status >> word;) {
    if (word == field) status >> value;
  }
  return value;
}

/// Calls `visit` with the directory of each thread that the library has started.
template <class Visit>
void for_each_library_thread(Visit visit) {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::getline(std::ifstream(task.path() / "comm"), name);
    if (name.starts_with("gloo_rocm ")) visit(task.path());
  }
}

inline int library_threads() {
  int count = 0;
  for_each_library_thread([&count](const auto& /*task*/) { ++count; });
  return count;
}

}  // namespace gloo_rocm
