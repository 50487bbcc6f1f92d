#include "benchmarks/footprint.h"

#include <fstream>
#include <string>
#include <string_view>

namespace gloo_rocm::bench {

namespace {

std::optional<std::int64_t> read_kibibytes(const char* path, std::string_view label) {
  std::ifstream file(path);
  std::int64_t kibibytes = 0;
  for (std::string word; file >> word;) {
    if (word == label && file >> kibibytes) return kibibytes * 1024;
  }
  return std::nullopt;
}

}  // namespace

std::int64_t resident_memory() {
  return read_kibibytes("/proc/self/status", "VmRSS:").value_or(0);
}

std::int64_t peak_resident_memory() {
  return read_kibibytes("/proc/self/status", "VmHWM:").value_or(0);
}

std::optional<std::int64_t> available_memory() {
  return read_kibibytes("/proc/meminfo", "MemAvailable:");
}

}  // namespace gloo_rocm::bench
