#include "gloo_rocm/stream/neighbourhood.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <string_view>
#include <utility>

namespace gloo_rocm {
namespace {

// A rank with a GPU of its own is limited by its links, and leaves the rest to other kernels.
constexpr std::uint32_t kMostChannelsAlone = 64;

// A process that takes turns on its GPU can fill the slots only once in each turn.
constexpr std::size_t kSlotsBytes = 64 << 20;
constexpr std::size_t kSlotsBytesIfTimeSliced = 128 << 20;

// The ranks that use one GPU.
struct GpuUsers {
  std::uint32_t ranks = 0;
  std::map<std::uint64_t, std::uint32_t> ranks_by_process;
};

}  // namespace

std::vector<int> possible_neighbours(const RankMap& ranks, const Hosts& hosts, int rank) {
  std::vector<int> near = hosts.local_ranks(rank);
  std::erase_if(near, [&](int other) { return !ranks.can_share_memory(rank, other); });
  return near.empty() || near.size() > kMaxNeighbours ? std::vector{rank} : near;
}

Neighbourhood::Neighbourhood(const RankMap& map, const Hosts& hosts, std::span<const GpuOffer> gpus,
                             bool has_windows)
    : group(map.group()) {
  const int rank = group.rank;
  const int size = group.size;
  // Network namespaces of one machine count as hosts, but may still share a GPU.
  const auto gpu_of = [&](int each) {
    return std::pair(std::string_view(map.peer(each).host_name), gpus[each].gpu);
  };
  std::map<decltype(gpu_of(0)), GpuUsers> users;
  for (int each = 0; each < size; ++each) {
    GpuUsers& same_gpu = users[gpu_of(each)];
    ++same_gpu.ranks;
    ++same_gpu.ranks_by_process[gpus[each].process];
  }

  std::size_t most_neighbours = 1;
  for (int each = 0; each < size; ++each) {
    const GpuOffer& gpu = gpus[each];
    GpuUsers& same_gpu = users[gpu_of(each)];
    const bool takes_turns = gpu.is_time_sliced != 0 && same_gpu.ranks_by_process.size() > 1;
    const std::uint32_t together =
        takes_turns ? same_gpu.ranks_by_process[gpu.process] : same_gpu.ranks;
    const std::uint32_t own_share = same_gpu.ranks > 1
                                        ? gpu.multiprocessors / together
                                        : std::min(gpu.multiprocessors / 2, kMostChannelsAlone);
    channels = std::clamp(own_share, 1U, channels);
    has_time_sliced_gpu |= takes_turns;
    if (each == rank) is_time_sliced = takes_turns;
    if (has_windows && std::cmp_less(most_neighbours, hosts.local_ranks(each).size()))
      most_neighbours = std::max(most_neighbours, possible_neighbours(map, hosts, each).size());
  }

  ranks = has_windows ? possible_neighbours(map, hosts, rank) : std::vector{rank};
  self = *number_of(rank);
  for (const int each : ranks) is_gated.push_back(is_time_sliced && gpu_of(each) == gpu_of(rank));

  // With two lanes, the GPU works on one slice while the proxy moves another.
  needs_proxy = std::ssize(ranks) < size;
  lanes = needs_proxy ? kMaxLanes : 1;
  slots = lanes + 1;
  if (most_neighbours == 1) return;
  const std::size_t all_slots = has_time_sliced_gpu ? kSlotsBytesIfTimeSliced : kSlotsBytes;
  window_bytes = kSlotsStart + all_slots;
  const std::size_t bytes = all_slots / (channels * (most_neighbours - 1) * slots);
  slot_bytes = static_cast<std::uint32_t>(bytes - bytes % 256);
}

std::optional<unsigned> Neighbourhood::number_of(int rank) const {
  const auto found = std::ranges::find(ranks, rank);
  if (found == ranks.end()) return std::nullopt;
  return static_cast<unsigned>(found - ranks.begin());
}

bool Neighbourhood::is_gone(std::size_t neighbour, const std::vector<int>& dead) const {
  return std::ranges::count(dead, ranks[neighbour]) > 0 ||
         std::atomic_ref(windows[neighbour].gates->has_left).load() != 0;
}

void Neighbourhood::announce_leaving() const {
  if (!windows.empty()) std::atomic_ref(windows[self].gates->has_left).store(1);
}

std::vector<int> Neighbourhood::ranks_behind_at_gates() const {
  const auto filled = [this](std::size_t owner, std::size_t sender) {
    return std::atomic_ref(windows[owner].gates->filled_slots[sender].count).load();
  };
  std::vector<int> behind;
  for (std::size_t i = 0; i < windows.size(); ++i) {
    if (is_gated[i] && filled(i, self) > 0 && filled(self, i) == 0) behind.push_back(ranks[i]);
  }
  return behind;
}

void Neighbourhood::set_gates_open(bool is_open) const {
  for (std::size_t i = 0; i < windows.size(); ++i) {
    NeighbourGates& gates = *windows[self].gates;
    for (Gate* by_neighbour : {gates.filled_slots, gates.free_slots, gates.started_sends})
      std::atomic_ref(by_neighbour[i].is_open).store(is_open ? 1 : 0);
  }
}

}  // namespace gloo_rocm
