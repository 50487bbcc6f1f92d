#include "benchmarks/measure/resources.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <string>
#include <string_view>

#include "benchmarks/cli/values.h"
#include "support/host.h"
#include "support/process_marker.h"
#include "support/text.h"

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

std::int64_t own_memory(std::string_view label) {
  return read_kibibytes("/proc/self/status", label).value_or(0);
}

// Linux grants more memory than it has, and then kills whichever process it likes.
void require_host_memory(std::uint64_t bytes, std::int64_t buffers) {
  const std::optional<std::int64_t> available = read_kibibytes("/proc/meminfo", "MemAvailable:");
  if (!available || bytes <= static_cast<std::uint64_t>(*available / buffers)) return;
  throw InvalidArgument(concat("--sizes: cannot allocate ", buffers, " x ", format_size(bytes),
                               " on ", host_name(), ", which has ", *available >> 20,
                               " MiB available"));
}

std::string demand_for_gpu(const Arguments& arguments) {
  if (arguments.work.is_enqueued) return concat(queueing_flag(arguments.work), " needs a GPU");
  return arguments.gloo ? arguments.gloo->benchmark + " on device memory" : "--memory device";
}

// A hash of each rank's `key`. Asking the ranks works under every launcher, whatever variables it
// sets.
std::vector<double> gather_hashes(Backend& backend, const std::string& key) {
  std::vector<double> hashes(backend.size());
  hashes[backend.rank()] = static_cast<double>(std::hash<std::string>{}(key));
  backend.allreduce_max(hashes);
  return hashes;
}

// Each host's lowest rank gives the name, a byte in each value.
void gather_names(Backend& backend, std::vector<Host>& hosts) {
  const std::string own = host_name();
  const auto width = static_cast<std::size_t>(backend.max(static_cast<double>(own.size())));
  std::vector<double> bytes(hosts.size() * width);
  const auto name_of_host = [&](std::size_t host) {
    return std::span(bytes).subspan(host * width, width);
  };
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    if (hosts[host].ranks.front() != backend.rank()) continue;
    std::ranges::transform(own, name_of_host(host).begin(), [](char byte) { return byte & 0xff; });
  }
  backend.allreduce_max(bytes);
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    for (const double byte : name_of_host(host)) {
      if (byte > 0) hosts[host].name += static_cast<char>(static_cast<int>(byte));
    }
  }
}

}  // namespace

// Ranks that are threads read one figure, so none may allocate while another reads it.
OverheadMeter::OverheadMeter(Backend& backend) : backend_(backend), before_(own_memory("VmRSS:")) {
  backend_.barrier();
}

void OverheadMeter::exclude_growth() {
  backend_.barrier();
  excluded_ = own_memory("VmRSS:") - before_;
}

std::int64_t OverheadMeter::peak_per_rank(bool ranks_are_threads) const {
  const double most = backend_.max(static_cast<double>(own_memory("VmHWM:") - excluded_));
  return static_cast<std::int64_t>(most) / (ranks_are_threads ? backend_.size() : 1);
}

HostLayout find_host_layout(Backend& backend) {
  const std::vector<double> hosts = gather_hashes(backend, host_name());
  const auto own = hosts.begin() + backend.rank();
  return {.local_rank = static_cast<int>(std::count(hosts.begin(), own, *own)),
          .local_ranks = static_cast<int>(std::ranges::count(hosts, *own))};
}

std::vector<Host> find_hosts(Backend& backend) {
  const ProcessMarker marker;
  std::vector<double> ids(backend.size());
  ids[backend.rank()] = static_cast<double>(marker.id());
  backend.allreduce_max(ids);
  // The first marker that a rank finds tells its host from the clones of that host.
  const auto first = std::ranges::find_if_not(
      ids, [&marker](double id) { return marker.is_absent(static_cast<std::uint64_t>(id)); });
  const std::string identity = concat(host_identity(), "#", first - ids.begin());

  std::vector<Host> hosts;
  std::map<double, std::size_t> index_of;
  for (int rank = 0; const double hash : gather_hashes(backend, identity)) {
    const auto [entry, is_new] = index_of.emplace(hash, hosts.size());
    if (is_new) hosts.emplace_back();
    hosts[entry->second].ranks.push_back(rank++);
  }
  gather_names(backend, hosts);
  return hosts;
}

std::optional<Gpu> choose_gpu(Backend& backend, const Arguments& arguments, int local_rank,
                              std::ostream& notes) {
  if (arguments.memory == MemoryKind::host) return std::nullopt;
  std::optional<Gpu> gpu;
  try {
    gpu = backend.find_gpu(local_rank);
  } catch (const DeviceError& error) {
    if (arguments.memory == MemoryKind::device) {
      throw InvalidArgument(concat(demand_for_gpu(arguments), ": ", error.what()));
    }
    notes << "# host memory, since there is no usable GPU: " << error.what() << '\n';
  }
  const bool any_lacks = backend.max(gpu ? 0 : 1) > 0;
  return any_lacks ? std::nullopt : gpu;
}

Memory allocate_buffers(std::span<const Workload> rows, Backend& backend,
                        const std::optional<Gpu>& gpu, int local_ranks) {
  const std::uint64_t bytes = std::ranges::max(rows, {}, &Workload::bytes).bytes;
  const int buffers = std::ranges::max(rows, {}, &Workload::buffers).buffers();
  if (!gpu) require_host_memory(bytes, std::int64_t{local_ranks} * buffers);
  // No rank may use up memory while another is still looking at how much is left.
  backend.barrier();
  return {buffers, bytes, gpu};
}

}  // namespace gloo_rocm::bench
