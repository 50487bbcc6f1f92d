// Proves the windows before they are trusted, since no driver reports a cache that serves stale
// data. The trial is an allgather among the neighbours that fills every slot of every channel
// twice, with data that no cache can have seen before.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "gloo_rocm/stream/yielding_run.h"

namespace gloo_rocm {

class WindowTrial {
 public:
  /// `windows` is by rank. It and `neighbourhood` must outlive the trial.
  WindowTrial(QueueDevice& device, PinnedArena& arena, const Neighbourhood& neighbourhood,
              const KernelMemory& memory, std::span<const WindowOffer> windows);

  /// Returns true once the trial has passed. Throws DeviceError if it fails.
  bool advance();

 private:
  std::uint64_t word_at(std::size_t index) const;

  const Neighbourhood& near_;
  std::span<const WindowOffer> windows_;
  std::span<std::uint64_t> words_;
  std::optional<YieldingRun> run_;
  Deadline end_ = Deadline::never();
};

}  // namespace gloo_rocm
