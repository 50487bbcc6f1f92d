#include "gloo_rocm/engine/path_negotiation.h"

#include <algorithm>

#include "support/log.h"

namespace gloo_rocm {

StagingVote::StagingVote(Mesh& mesh)
    : mesh_(mesh),
      may_share_(!mesh.topology().has_sockets && mesh.group().size > 1 &&
                 mesh.group().size <= kLargestIpcGroup) {}

const Task* StagingVote::begin(const CollectiveCall& call) {
  device_ = call.device.get();
  outcome_ = GpuPath::small_pinned;
  const CallTraits& traits = call.traits;
  most_rails_ = most_rails(traits, mesh_.topology());
  const int size = mesh_.group().size;
  const bool is_small = traits.bytes <= small_pinned_round_bytes(size) / size;
  // There a rank knows only its own shares.
  if (traits.is_pairwise()) return ask(Question::small, is_small ? 1 : 0);
  return is_small ? nullptr : ask_for_best();
}

const Task* StagingVote::after_ballot() {
  if (question_ == Question::small) return answer_ != 0 ? nullptr : ask_for_best();
  if (question_ == Question::offers) return answer_offers();
  if (question_ == Question::mapped && answer_ == 0) {
    may_share_ = false;
    return ask_for_wide();
  }
  if (answer_ != 0) outcome_ = question_ == Question::mapped ? GpuPath::ipc : GpuPath::large_pinned;
  return nullptr;
}

const Task* StagingVote::make_offer() {
  const auto [rank, size] = mesh_.group();
  offers_.assign(size, {});
  Offer& own = offers_[rank];
  if (mesh_.settings().gpu_ipc) {
    try {
      if (device_ != nullptr) shared_ = device_->lease_ipc(mesh_.ranks_in_this_process());
      if (shared_) own.ipc_handle = shared_->ipc_handle();
      own.readiness = shared_ || device_ == nullptr ? Readiness::ready : Readiness::not_now;
    } catch (const DeviceError& error) {
      explain(error);
    }
  }
  const auto extent = [](Offer& offer) {
    return Extent{reinterpret_cast<std::byte*>(&offer), sizeof offer};
  };
  question_ = Question::offers;
  ballot_ = {{.traits = {.collective = Collective::allgather, .bytes = sizeof(Offer)}},
             {},
             {{extent(own)}, {extent(offers_.front()), sizeof(Offer)}, /*has_shares=*/true}};
  return &ballot_;
}

const Task* StagingVote::answer_offers() {
  const Readiness worst = std::ranges::min(offers_, {}, &Offer::readiness).readiness;
  if (worst == Readiness::ready) return ask(Question::mapped, !shared_ || map_areas() ? 1 : 0);
  may_share_ = worst != Readiness::never;
  return ask_for_wide();
}

bool StagingVote::map_areas() try {
  std::vector<const std::byte*> areas(offers_.size());
  for (std::size_t rank = 0; rank < offers_.size(); ++rank) {
    const IpcHandle& ipc_handle = offers_[rank].ipc_handle;
    if (ipc_handle.stamp == 0) continue;
    std::shared_ptr<const std::byte>& mapping = mappings_[{device_, ipc_handle.stamp}];
    if (!mapping) mapping = device_->map(ipc_handle, *shared_);
    areas[rank] = mapping.get();
  }
  shared_->set_peer_areas(std::move(areas));
  return true;
} catch (const DeviceError& error) {
  explain(error);
  return false;
}

const Task* StagingVote::ask_for_wide() {
  shared_.reset();
  if (device_ == nullptr) return ask(Question::wide, most_rails_);
  const int users = mesh_.ranks_in_this_process() * mesh_.topology().rails;
  while (std::ssize(wide_) < most_rails_) {
    std::shared_ptr<DeviceWorkspace> lease = device_->lease_large_pinned(users);
    if (!lease) break;
    wide_.push_back(std::move(lease));
  }
  return ask(Question::wide, static_cast<int>(wide_.size()));
}

const Task* StagingVote::ask(Question question, int own_answer) {
  question_ = question;
  answer_ = static_cast<std::uint8_t>(own_answer);
  const Extent answer{reinterpret_cast<std::byte*>(&answer_), 1};
  ballot_ = {{.traits = {.bytes = 1}}, {.op = ReduceOp::min}, {{answer}, {answer}}};
  return &ballot_;
}

std::vector<std::shared_ptr<DeviceWorkspace>> StagingVote::take_workspaces() {
  if (device_ == nullptr) return {};
  if (outcome_ == GpuPath::ipc) return {std::move(shared_)};
  wide_.resize(rails());
  if (outcome_ == GpuPath::small_pinned)
    wide_[0] = device_->lease_small_pinned(small_pinned_round_bytes(mesh_.group().size));
  return std::exchange(wide_, {});
}

void StagingVote::abandon() noexcept {
  shared_.reset();
  wide_.clear();
}

void StagingVote::explain(const std::exception& error) const {
  log(LogLevel::warning, mesh_.name(mesh_.group().rank),
      " cannot share GPU memory, so its group's data goes through the host: ", error.what());
}

}  // namespace gloo_rocm
