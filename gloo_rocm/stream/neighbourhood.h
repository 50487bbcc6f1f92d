// Which ranks share windows, and how those are divided. Every rank works this out from the same
// offers, so all agree on what a call's geometry depends on.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "gloo_rocm/core/queue_device.h"
#include "gloo_rocm/core/rank_map.h"

namespace gloo_rocm {

/// The ranks that could share windows with `rank`, including it. Just that rank if there are none.
std::vector<int> possible_neighbours(const RankMap& ranks, const Hosts& hosts, int rank);

struct Neighbourhood {
  /// `gpus` is by rank. Without `has_windows`, every rank is its only neighbour.
  Neighbourhood(const RankMap& map, const Hosts& hosts, std::span<const GpuOffer> gpus,
                bool has_windows);

  std::optional<unsigned> number_of(int rank) const;

  /// Whether a neighbour is among the `dead`, or has destroyed its communicator.
  bool is_gone(std::size_t neighbour, const std::vector<int>& dead) const;
  void announce_leaving() const;

  /// The neighbours that take turns on this GPU, have yet to read what this rank has sent, and have
  /// sent nothing in return.
  std::vector<int> ranks_behind_at_gates() const;

  /// Makes this rank's streams pass all the gates of its neighbours, or heed them again.
  void set_gates_open(bool is_open) const;

  // The same on all ranks.

  std::uint32_t channels = kMaxChannels;  ///< So few that all ranks' blocks run at the same time.
  bool needs_proxy = false;               ///< Some two ranks are not neighbours.
  std::uint32_t lanes = 1;
  std::uint32_t slots = 2;
  std::uint32_t slot_bytes = 0;  ///< For one channel and one neighbour. 0 if no rank has a window.
  bool has_time_sliced_gpu = false;
  std::size_t window_bytes = 0;

  // This rank's own.

  Group group;
  std::vector<int> ranks;  ///< In ascending order.
  std::uint32_t self = 0;
  bool is_time_sliced = false;  ///< This rank's process takes turns with another on its GPU.
  std::vector<bool> is_gated;   ///< By neighbour: it takes turns on this rank's GPU too.
  std::vector<MappedWindow> windows;
};

}  // namespace gloo_rocm
