// Environment variables for one test, whatever shell or launcher started the test program.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace gloo_rocm {

/// Clears the launchers' and the library's variables, sets GLOO_SOCKET_IFNAME=lo and then
/// `variables`, and undoes it all when destroyed. No other thread may be reading the environment
/// at either moment.
class ScopedEnvironment {
 public:
  ScopedEnvironment() : ScopedEnvironment(Variables{}) {}

  using Variables = std::initializer_list<std::pair<std::string, std::string>>;
  explicit ScopedEnvironment(Variables variables) : saved_(snapshot()) {
    for (const auto& [name, value] : saved_) {
      if (is_setting(name)) ::unsetenv(name.c_str());
    }
    ::setenv("GLOO_SOCKET_IFNAME", "lo", 1);
    for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
  }
  ScopedEnvironment(const ScopedEnvironment&) = delete;
  ScopedEnvironment& operator=(const ScopedEnvironment&) = delete;
  ~ScopedEnvironment() {
    for (const auto& [name, value] : snapshot()) {
      if (!saved_.contains(name)) ::unsetenv(name.c_str());
    }
    for (const auto& [name, value] : saved_) ::setenv(name.c_str(), value.c_str(), 1);
  }

 private:
  static bool is_setting(std::string_view name) {
    for (const char* prefix : {"FLUX_", "GLOO_", "MASTER_", "MPI_LOCAL", "OMPI_", "PALS_", "PMI",
                               "PRTE_", "ROLE_", "SLURM_", "TORCHELASTIC_"}) {
      if (name.starts_with(prefix)) return true;
    }
    return name == "RANK" || name == "WORLD_SIZE" || name == "GROUP_WORLD_SIZE";
  }

  static std::map<std::string, std::string> snapshot() {
    std::map<std::string, std::string> variables;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string_view text = *entry;
      const std::size_t equals = text.find('=');
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
    return variables;
  }

  std::map<std::string, std::string> saved_;
};

}  // namespace gloo_rocm
