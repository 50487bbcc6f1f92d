#include "benchmarks/main/info.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

#include "gloo_rocm/error.h"
#include "gloo_rocm/tools.h"
#include "gloo_rocm/version.h"
#include "support/descriptor.h"
#include "support/interfaces.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

class InfoLines {
 public:
  void add(std::string_view label, std::string_view text) {
    constexpr std::size_t kLabelWidth = 13;
    lines_.push_back(concat(label, ':', std::string(kLabelWidth - label.size(), ' '), text));
  }

  void add_problem(std::string text) {
    if (std::ranges::count(problems_, text) == 0) problems_.push_back(std::move(text));
  }

  std::string finish() {
    for (const std::string& problem : problems_) add("Problem", problem);
    return join(lines_, "\n");
  }

 private:
  std::vector<std::string> lines_;
  std::vector<std::string> problems_;
};

std::string file_holding(const void* address) {
  Dl_info info{};
  if (::dladdr(address, &info) == 0) return "an unknown file";
  return std::filesystem::path(info.dli_fname).lexically_normal();
}

// The major and the minor version.
std::pair<int, int> release_of(const tools::GpuBuild& build, int version) {
  const int minor = std::string_view(build.platform) == "CUDA" ? 10 : 100'000;
  return {version / minor / 100, version / minor % 100};
}

std::string release_name(const tools::GpuBuild& build, int version) {
  if (version == 0) return build.platform;
  const auto [major, minor] = release_of(build, version);
  return concat(build.platform, ' ', major, '.', minor);
}

void add_features(InfoLines& lines) {
  const auto add = [&lines](std::string_view name, bool present, std::string_view option) {
    lines.add(name, present ? "yes" : concat("no (build with -D", option, "=ON)"));
  };
  add("TLS", GLOO_ROCM_HAS_TLS != 0, "USE_TCP_OPENSSL_LINK");
  add("libuv", GLOO_ROCM_HAS_UV != 0, "USE_LIBUV");
  add("Redis", GLOO_ROCM_HAS_REDIS != 0, "USE_REDIS");
  add("MPI", GLOO_ROCM_HAS_MPI != 0, "USE_MPI");
}

std::string describe_card(const tools::NetworkCard& card) {
  std::vector<std::string> facts{card.provider};
  if (!card.address.empty()) facts.push_back(card.address);
  if (card.bits_per_second > 0)
    facts.push_back(concat(card.bits_per_second / 1'000'000, " Mbit/s"));
  if (!card.bus_id.empty()) facts.push_back("PCI " + card.bus_id);
  if (!card.is_rdma) facts.emplace_back("no RDMA");
  return concat(card.name, " (", join(facts, ", "), ')');
}

void add_fabric(InfoLines& lines) try {
  if (GLOO_ROCM_HAS_FABRIC == 0)
    return lines.add("libfabric", "no (build with -DUSE_LIBFABRIC=ON)");
  const tools::FabricInfo fabric = tools::fabric_info();
  lines.add("libfabric", concat(fabric.version, " in ", file_holding(fabric.code)));
  lines.add("Providers", join(fabric.providers, ", "));
  for (const tools::NetworkCard& card : fabric.cards) lines.add("Card", describe_card(card));

  rlimit pinned{};
  ::getrlimit(RLIMIT_MEMLOCK, &pinned);
  if (!fabric.cards.empty() && fabric.cards.front().is_rdma && pinned.rlim_cur != RLIM_INFINITY) {
    lines.add_problem(concat(describe_limit("ulimit -l", RLIMIT_MEMLOCK, 1024),
                             ", which limits the memory that RDMA may pin. Make it unlimited."));
  }
} catch (const Error& error) {
  lines.add("libfabric", concat("none: ", error.what()));
}

void add_gpu_build(InfoLines& lines, const tools::GpuBuild& build) {
  const std::string wanted = release_name(build, build.header_version);
  const std::string loaded = release_name(build, build.runtime_version);
  lines.add("GPU library", file_holding(build.platform));
  lines.add("Built for", concat(join(split(build.targets, ","), ", "), " with ", wanted));
  lines.add("GPU runtime", concat(loaded, " in ", file_holding(build.runtime_code)));

  const auto headers = release_of(build, build.header_version);
  const auto runtime = release_of(build, build.runtime_version);
  if (build.runtime_version != 0 && (runtime < headers || runtime.first != headers.first)) {
    lines.add_problem(concat("gloo_rocm was built with ", wanted, ", but ", loaded,
                             " was loaded. Put the directory of ", wanted,
                             " first in LD_LIBRARY_PATH, or build again with ", loaded, '.'));
  }
}

void add_gpus(InfoLines& lines) {
  std::string_view missing = "GPU library";
  try {
    const tools::GpuRuntime& runtime = tools::gpu_runtime();
    missing = "GPUs";
    add_gpu_build(lines, runtime.build());
    for (int device = 0; device < runtime.device_count(); ++device) {
      lines.add(concat("GPU ", device), runtime.describe(device));
      try {
        runtime.require_kernels(device);
      } catch (const DeviceError& error) {
        lines.add_problem(error.what());
      }
    }
  } catch (const DeviceError& error) {
    lines.add(missing, concat("none: ", error.what()));
  }
}

void add_interfaces(InfoLines& lines) {
  const std::vector<InterfaceAddress> available = list_interfaces();
  for (const auto& [name, address, prefix_length] : available) {
    lines.add("Interface", concat(name, " (", address.ip(), ')'));
  }
  constexpr const char* kSetting = "GLOO_SOCKET_IFNAME";
  if (const auto selection = read_variable(kSetting)) {
    try {
      const auto ip = [](const Endpoint& address) { return address.ip(); };
      lines.add("Selected", join(select_interfaces(kSetting, *selection, available), ", ", ip));
    } catch (const InvalidArgument& error) {
      lines.add_problem(error.what());
    }
  }
}

}  // namespace

std::string describe_installation() {
  InfoLines lines;
  lines.add("Library", concat("gloo_rocm ", version(), " in ", file_holding(version())));
  add_features(lines);
  add_gpus(lines);
  add_interfaces(lines);
  add_fabric(lines);
  return lines.finish();
}

}  // namespace gloo_rocm::bench
