#include "gloo_rocm/stream/window_trial.h"

#include <utility>

#include "gloo_rocm/plan/patterns.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

constexpr std::chrono::seconds kLongestTrial{3};
constexpr std::uint32_t kTrialPieceBytes = 256;

}  // namespace

WindowTrial::WindowTrial(QueueDevice& device, PinnedArena& arena,
                         const Neighbourhood& neighbourhood, const KernelMemory& memory,
                         std::span<const WindowOffer> windows)
    : near_(neighbourhood), windows_(windows) {
  const Group team{static_cast<int>(near_.self), static_cast<int>(near_.ranks.size())};
  const std::uint32_t slices = 2 * near_.slots;
  const std::uint32_t block_bytes = near_.channels * kTrialPieceBytes;
  const std::size_t share_bytes = std::size_t{slices} * block_bytes;

  // A failure here is not the communicator's, so the kernel reports to a QueueControl of its own.
  std::byte* pinned = device.allocate_pinned(sizeof(QueueControl) + team.size * share_bytes,
                                             QueueDevice::Lifetime::communicator);
  std::byte* data = pinned + sizeof(QueueControl);
  const std::size_t share_words = share_bytes / sizeof(std::uint64_t);
  words_ = {reinterpret_cast<std::uint64_t*>(data), team.size * share_words};
  for (std::size_t i = team.rank * share_words; i < (team.rank + 1) * share_words; ++i)
    words_[i] = word_at(i);

  const auto program = std::make_shared<Program>(lower(direct_allgather({team}), everyone(team)));
  const Layout layout{{{data + team.rank * share_bytes, share_bytes}},
                      {{data, share_bytes}, share_bytes},
                      /*has_shares=*/true};
  const Geometry geometry{.slice_bytes = block_bytes,
                          .slices = slices,
                          .block_bytes = block_bytes,
                          .piece_bytes = kTrialPieceBytes,
                          .last_block_bytes = block_bytes,
                          .last_piece_bytes = kTrialPieceBytes,
                          .channels_per_rail = near_.channels,
                          .steps = slices * program->rounds};
  Launcher::Prepared prepared =
      Launcher(device, arena, near_, memory).prepare({{}, {}, layout}, {program, geometry}, {});
  prepared.arguments.id = 1;
  prepared.arguments.turn = 1;
  prepared.arguments.is_captured = 1;  // So it leaves that turn to the first call.
  run_.emplace(device, std::move(prepared), *reinterpret_cast<QueueControl*>(pinned),
               near_.is_time_sliced);
  end_ = Deadline::after(kLongestTrial);
}

std::uint64_t WindowTrial::word_at(std::size_t index) const {
  const int writer = near_.ranks[index / (words_.size() / near_.ranks.size())];
  return windows_[writer].ipc_handle.stamp * (2 * index + 1);
}

bool WindowTrial::advance() {
  if (run_->advance() != Progress::done) {
    if (!end_.has_passed()) return false;
    throw DeviceError(concat("a trial exchange has not ended in ", describe(kLongestTrial)));
  }
  for (std::size_t i = 0; i < words_.size(); ++i) {
    if (words_[i] != word_at(i)) throw DeviceError("a trial exchange has delivered wrong data");
  }
  return true;
}

}  // namespace gloo_rocm
