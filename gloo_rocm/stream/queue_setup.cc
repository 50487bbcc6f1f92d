#include "gloo_rocm/stream/queue_setup.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/core/workspace.h"
#include "support/log.h"

namespace gloo_rocm {

QueueSetup::QueueSetup(const Connections& connections, QueueDevice& device, PinnedArena& arena)
    : connections_(connections),
      device_(device),
      arena_(arena),
      offers_(group_.size),
      windows_(group_.size),
      failures_(group_.size),
      pairs_(group_.size) {}

bool QueueSetup::prepare() {
  if (stage_ == Stage::offering) {
    if (!device_.are_kernels_loaded()) return false;
    offers_[group_.rank] = {device_.describe(), connections_.settings().gpu_ipc};
    return true;
  }
  // Messages wait for the end of this stage, so it is the last, and needs nothing of the GPU.
  if (stage_ == Stage::pairing) {
    pairs_.freeze(*near_);
    return true;
  }
  try {
    if (!std::exchange(has_begun_, true)) begin_stage();
    return failures_[group_.rank] != std::byte{0} || has_stage_ended();
  } catch (const DeviceError& error) {
    fail_stage(error);
    return true;
  }
}

// A rank without neighbours takes part only in the exchanges.
void QueueSetup::begin_stage() {
  if (stage_ == Stage::allocating) return allocate();
  if (near_->ranks.size() == 1) return;
  if (stage_ == Stage::exporting) windows_[group_.rank] = device_.make_window(near_->window_bytes);
  if (stage_ == Stage::mapping) map_windows();
  if (stage_ == Stage::trying) trial_.emplace(device_, arena_, *near_, memory_, windows_);
}

bool QueueSetup::has_stage_ended() {
  if (!trial_) return device_.is_idle();
  if (!trial_->advance()) return false;
  trial_.reset();
  return true;
}

void QueueSetup::fail_stage(const DeviceError& error) {
  trial_.reset();
  failures_[group_.rank] = std::byte{1};
  if (stage_ == Stage::allocating) obstacle_ = error.what();
  log(LogLevel::warning, connections_.ranks().own_name(),
      " cannot share GPU memory, so its group's data goes through the host: ", error.what());
}

void QueueSetup::allocate_state() {
  memory_.state = reinterpret_cast<QueueState*>(
      device_.allocate(sizeof(QueueState), QueueDevice::Lifetime::graphs));
}

void QueueSetup::map_windows() {
  Neighbourhood& near = *near_;
  allocate_state();
  uploaded_ = arena_.allocate(sizeof memory_.state->neighbours);
  for (std::size_t i = 0; i < near.ranks.size(); ++i) {
    const MappedWindow& window =
        near.windows.emplace_back(device_.map_window(windows_[near.ranks[i]], near.is_gated[i]));
    store(uploaded_.get() + i * sizeof(NeighbourMemory), window.for_kernels);
  }
  for (Gate& gate : near.windows[near.self].gates->free_slots) gate.count = near.slots;
  device_.upload(static_cast<void*>(memory_.state->neighbours), uploaded_.get(),
                 near.ranks.size() * sizeof(NeighbourMemory));
}

// The exchange after this stage also keeps any rank from launching a kernel that waits while a
// thread on its GPU still has to allocate.
void QueueSetup::allocate() {
  using enum QueueDevice::Lifetime;
  planner_.emplace(group_, connections_.topology(), *near_);
  if (memory_.state == nullptr) allocate_state();
  device_.set_when_closed(&memory_.state->has_failed);
  memory_.scratch = device_.allocate(planner_->scratch_bytes(), communicator);
  memory_.bucket = device_.allocate(kBucketBytes, communicator);
  if (near_->needs_proxy) {
    proxy_ring_ = &device_.allocate_ring(
        proxy_buffer_start(planner_->most_rails(), 0, /*is_incoming=*/false));
    memory_.proxy_buffers = proxy_ring_->data;
  }
  if (const std::size_t most_places = group_.size + 1; most_places > kMostStagedPlaces) {
    memory_.unstaged = reinterpret_cast<std::byte**>(
        device_.allocate(near_->channels * most_places * sizeof(std::byte*), communicator));
  }
}

std::span<std::byte> QueueSetup::exchange() {
  if (stage_ == Stage::offering) return std::as_writable_bytes(std::span(offers_));
  if (stage_ == Stage::pairing) return pairs_.exchange();
  return stage_ == Stage::exporting ? std::as_writable_bytes(std::span(windows_)) : failures_;
}

// A trial that has failed leaves its state behind, so the kernels get a new one.
void QueueSetup::lay_out(bool has_windows) {
  std::vector<GpuOffer> gpus;
  for (const Offer& offer : offers_) gpus.push_back(offer.gpu);
  near_.emplace(connections_.ranks(), connections_.topology().hosts, gpus, has_windows);
  memory_ = {};
  stage_ = near_->window_bytes > 0 ? Stage::exporting : Stage::allocating;
}

void QueueSetup::next() {
  if (stage_ == Stage::exporting) {
    for (int rank = 0; rank < group_.size; ++rank) {
      failures_[rank] = std::byte{
          windows_[rank].ipc_handle.stamp == 0 &&
          possible_neighbours(connections_.ranks(), connections_.topology().hosts, rank).size() >
              1};
    }
  }
  const auto failed =
      static_cast<int>(std::ranges::find(failures_, std::byte{1}) - failures_.begin());
  std::ranges::fill(failures_, std::byte{0});
  has_begun_ = false;
  if (stage_ == Stage::offering)
    return lay_out(std::ranges::count(offers_, 0U, &Offer::may_share) == 0);
  if (failed < group_.size && stage_ != Stage::allocating) return lay_out(/*has_windows=*/false);
  if (failed < group_.size && obstacle_.empty())
    obstacle_ = connections_.name(failed) + " cannot allocate the memory for enqueued calls";
  if (stage_ == Stage::pairing) pairs_.settle(*near_);
  stage_ = static_cast<Stage>(static_cast<int>(stage_) + 1);
  if (stage_ == Stage::pairing && (near_->window_bytes == 0 || !obstacle_.empty()))
    stage_ = Stage::done;
}

}  // namespace gloo_rocm
