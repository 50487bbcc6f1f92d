#include "benchmarks/site.h"

#include <algorithm>
#include <set>

#include "benchmarks/footprint.h"
#include "benchmarks/sizes.h"
#include "support/host.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

// Linux grants more memory than it has, and then kills whichever process it likes.
void require_host_memory(std::uint64_t bytes, std::int64_t buffers) {
  const std::optional<std::int64_t> available = available_memory();
  if (!available || bytes <= static_cast<std::uint64_t>(*available / buffers)) return;
  throw InvalidArgument(concat("--sizes: cannot allocate ", buffers, " x ", format_size(bytes),
                               " on ", host_name(), ", which has ", *available >> 20,
                               " MiB available"));
}

}  // namespace

// Asking the ranks works under every launcher, whatever variables it sets.
Site find_site(Group& group, const std::string& host) {
  std::vector<double> hosts(group.size());
  const auto own = hosts.begin() + group.rank();
  *own = static_cast<double>(std::hash<std::string>{}(host));
  group.take_max(hosts);
  return {.hosts = static_cast<int>(std::set(hosts.begin(), hosts.end()).size()),
          .local_rank = static_cast<int>(std::count(hosts.begin(), own, *own)),
          .local_ranks = static_cast<int>(std::ranges::count(hosts, *own))};
}

std::optional<Gpu> choose_gpu(Group& group, const Arguments& arguments, int local_rank,
                              std::ostream& notes) {
  if (arguments.memory == MemoryKind::host) return std::nullopt;
  std::optional<Gpu> gpu;
  try {
    gpu = group.find_gpu(local_rank);
  } catch (const DeviceError& error) {
    if (arguments.memory == MemoryKind::device) {
      throw InvalidArgument(concat(
          arguments.gloo ? arguments.gloo->benchmark + " on device memory" : "--memory device",
          ": ", error.what()));
    }
    notes << "# host memory, since there is no usable GPU: " << error.what() << '\n';
  }
  const bool any_lacks = group.max(gpu ? 0 : 1) > 0;
  return any_lacks ? std::nullopt : gpu;
}

Memory make_memory(std::span<const Workload> rows, Group& group, std::optional<Gpu> gpu,
                   int local_ranks) {
  const std::uint64_t bytes = std::ranges::max(rows, {}, &Workload::bytes).bytes;
  const int buffers = std::ranges::max(rows, {}, &Workload::buffers).buffers();
  if (!gpu) require_host_memory(bytes, std::int64_t{local_ranks} * buffers);
  // No rank may use up memory while another is still looking at how much is left.
  group.max(0);
  return {buffers, bytes, gpu};
}

}  // namespace gloo_rocm::bench
