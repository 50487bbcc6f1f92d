#include "benchmarks/main/info.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

#include "benchmarks/report/installation.h"
#include "benchmarks/report/outputs.h"
#include "gloo_rocm/error.h"
#include "gloo_rocm/tools.h"
#include "gloo_rocm/version.h"
#include "support/descriptor.h"
#include "support/host.h"
#include "support/interfaces.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

void add_problem(Installation& to, std::string text) {
  if (std::ranges::count(to.problems, text) == 0) to.problems.push_back(std::move(text));
}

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

void add_fabric(Installation& to) try {
  if (GLOO_ROCM_HAS_FABRIC == 0) return;
  const tools::FabricInfo fabric = tools::fabric_info();
  to.fabric = {{fabric.version, file_holding(fabric.code)}, fabric.providers, fabric.cards};

  rlimit pinned{};
  ::getrlimit(RLIMIT_MEMLOCK, &pinned);
  if (!fabric.cards.empty() && fabric.cards.front().is_rdma && pinned.rlim_cur != RLIM_INFINITY) {
    add_problem(to, concat(describe_limit("ulimit -l", RLIMIT_MEMLOCK, 1024),
                           ", which limits the memory that RDMA may pin. Make it unlimited."));
  }
} catch (const Error& error) {
  to.fabric_error = error.what();
}

void add_gpu_build(Installation& to, const tools::GpuBuild& build) {
  const std::string wanted = release_name(build, build.header_version);
  const std::string loaded = release_name(build, build.runtime_version);
  const std::vector<std::string_view> targets = split(build.targets, ",");
  to.gpu_library = {.file = file_holding(build.platform),
                    .architectures = {targets.begin(), targets.end()},
                    .built_with = wanted,
                    .runtime = {loaded, file_holding(build.runtime_code)}};

  const auto headers = release_of(build, build.header_version);
  const auto runtime = release_of(build, build.runtime_version);
  if (build.runtime_version != 0 && (runtime < headers || runtime.first != headers.first)) {
    add_problem(to, concat("gloo_rocm was built with ", wanted, ", but ", loaded,
                           " was loaded. Put the directory of ", wanted,
                           " first in LD_LIBRARY_PATH, or build again with ", loaded, '.'));
  }
}

void add_gpus(Installation& to) try {
  const tools::GpuRuntime& runtime = tools::gpu_runtime();
  add_gpu_build(to, runtime.build());
  for (int device = 0; device < runtime.device_count(); ++device) {
    to.gpus.push_back(runtime.describe(device));
    try {
      runtime.require_kernels(device);
    } catch (const DeviceError& error) {
      add_problem(to, error.what());
    }
  }
} catch (const DeviceError& error) {
  to.gpu_error = error.what();
}

void add_interfaces(Installation& to) {
  const std::vector<InterfaceAddress> available = list_interfaces();
  for (const auto& [name, address, prefix_length] : available) {
    to.interfaces.push_back({name, address.ip()});
  }
  constexpr const char* kSetting = "GLOO_SOCKET_IFNAME";
  if (const auto selection = read_variable(kSetting)) {
    try {
      std::vector<std::string> addresses;
      for (const Endpoint& address : select_interfaces(kSetting, *selection, available)) {
        addresses.push_back(address.ip());
      }
      to.selected = std::move(addresses);
    } catch (const InvalidArgument& error) {
      add_problem(to, error.what());
    }
  }
}

Installation inspect_installation() {
  Installation found;
  found.host = host_name();
  found.library = {version(), file_holding(version())};
  found.features = {{"TLS", GLOO_ROCM_HAS_TLS != 0, "USE_TCP_OPENSSL_LINK"},
                    {"libuv", GLOO_ROCM_HAS_UV != 0, "USE_LIBUV"},
                    {"Redis", GLOO_ROCM_HAS_REDIS != 0, "USE_REDIS"},
                    {"MPI", GLOO_ROCM_HAS_MPI != 0, "USE_MPI"}};
  add_gpus(found);
  add_interfaces(found);
  add_fabric(found);
  return found;
}

}  // namespace

int run_info(const Arguments& arguments) {
  Outputs outputs(arguments.json);
  const Installation installation = inspect_installation();
  print_installation(outputs.text, installation);
  outputs.finish(to_json(installation));
  return arguments.fails_on_finding && !installation.problems.empty() ? kExitFinding : 0;
}

}  // namespace gloo_rocm::bench
