#include "gloo_rocm/engine/path_negotiation.h"

#include <algorithm>

#include "support/log.h"

namespace gloo_rocm {

PathNegotiation::PathNegotiation(Connections& connections)
    : connections_(connections),
      may_use_ipc_(!connections.topology().has_sockets && connections.group().size > 1 &&
                   connections.group().size <= kLargestIpcGroup) {}

const Task* PathNegotiation::begin(const CollectiveCall& call) {
  device_ = call.device;
  path_ = GpuPath::small_pinned;
  const CallTraits& traits = call.traits;
  most_rails_ = most_rails(traits, connections_.topology());
  const int size = connections_.group().size;
  const bool is_small = traits.bytes <= small_pinned_round_bytes(size) / size;
  // In a pairwise call a rank knows only its own shares, so it must ask whether all are small.
  if (traits.is_pairwise()) return ask(Question::is_small, is_small ? 1 : 0);
  return is_small ? nullptr : try_best();
}

const Task* PathNegotiation::next() {
  if (question_ == Question::is_small) return answer_ != 0 ? nullptr : try_best();
  if (question_ == Question::ipc_offers) return check_offers();
  if (question_ == Question::is_mapped) {
    may_use_ipc_ = answer_ != as_answer(Readiness::never);
    if (answer_ != as_answer(Readiness::ready)) return try_large_pinned();
    path_ = GpuPath::ipc;
  } else if (answer_ != 0) {
    path_ = GpuPath::large_pinned;
  }
  return nullptr;
}

bool PathNegotiation::is_task_ready() {
  if (!ipc_lease_) return true;
  if (!ipc_lease_->is_finished()) return false;
  if (question_ == Question::is_mapped && answer_ == as_answer(Readiness::ready))
    answer_ = as_answer(check_stamps());
  return true;
}

const Task* PathNegotiation::try_ipc() {
  const auto [rank, size] = connections_.group();
  offers_.assign(size, {});
  IpcOffer& own = offers_[rank];
  if (connections_.settings().gpu_ipc) {
    try {
      if (device_ != nullptr) ipc_lease_ = device_->lease_ipc(connections_.ranks_in_this_process());
      if (ipc_lease_) own.ipc_handle = ipc_lease_->ipc_handle();
      own.readiness = ipc_lease_ || device_ == nullptr ? Readiness::ready : Readiness::not_now;
    } catch (const DeviceError& error) {
      warn_of_fallback(error.what());
    }
  }
  const auto extent = [](IpcOffer& offer) {
    return Extent{reinterpret_cast<std::byte*>(&offer), sizeof offer};
  };
  question_ = Question::ipc_offers;
  task_ = {{.traits = {.collective = Collective::allgather, .bytes = sizeof(IpcOffer)}},
           {},
           {{extent(own)}, {extent(offers_.front()), sizeof(IpcOffer)}, /*has_shares=*/true}};
  return &task_;
}

const Task* PathNegotiation::check_offers() {
  const Readiness worst = std::ranges::min(offers_, {}, &IpcOffer::readiness).readiness;
  if (worst == Readiness::ready)
    return ask(Question::is_mapped, as_answer(ipc_lease_ ? map_areas() : Readiness::ready));
  may_use_ipc_ = worst != Readiness::never;
  return try_large_pinned();
}

PathNegotiation::Readiness PathNegotiation::map_areas() try {
  std::vector<const std::byte*> areas(offers_.size());
  unverified_.clear();
  for (int rank = 0; rank < std::ssize(offers_); ++rank) {
    const IpcHandle& ipc_handle = offers_[rank].ipc_handle;
    if (ipc_handle.stamp == 0) continue;
    Mapping& mapping = mappings_[{device_, ipc_handle.stamp}];
    if (!mapping.area) mapping.area = device_->map(ipc_handle);
    if (!mapping.area) return Readiness::not_now;
    areas[rank] = mapping.area.get();
    if (mapping.is_verified) continue;
    ipc_lease_->start_reading_stamp(rank, areas[rank]);
    unverified_.push_back(rank);
  }
  ipc_lease_->set_peer_areas(std::move(areas));
  return Readiness::ready;
} catch (const DeviceError& error) {
  warn_of_fallback(error.what());
  return Readiness::never;
}

PathNegotiation::Readiness PathNegotiation::check_stamps() {
  for (const int rank : unverified_) {
    const Stamp stamp = offers_[rank].ipc_handle.stamp;
    if (ipc_lease_->stamp_of(rank) != stamp) {
      warn_of_fallback("the mapping of another rank's GPU memory shows other memory");
      return Readiness::never;
    }
    mappings_[{device_, stamp}].is_verified = true;
  }
  return Readiness::ready;
}

const Task* PathNegotiation::try_large_pinned() {
  ipc_lease_.reset();
  if (device_ == nullptr) return ask(Question::large_pinned_leases, most_rails_);
  const int users = connections_.ranks_in_this_process() * connections_.topology().rails;
  while (std::ssize(pinned_leases_) < most_rails_) {
    std::shared_ptr<DeviceWorkspace> lease = device_->lease_large_pinned(users);
    if (!lease) break;
    pinned_leases_.push_back(std::move(lease));
  }
  return ask(Question::large_pinned_leases, static_cast<int>(pinned_leases_.size()));
}

const Task* PathNegotiation::ask(Question question, int own_answer) {
  question_ = question;
  answer_ = static_cast<std::uint8_t>(own_answer);
  const Extent answer{reinterpret_cast<std::byte*>(&answer_), 1};
  task_ = {{.traits = {.bytes = 1}}, {.op = ReduceOp::min}, {{answer}, {answer}}};
  return &task_;
}

std::vector<std::shared_ptr<DeviceWorkspace>> PathNegotiation::take_workspaces() {
  if (device_ == nullptr) return {};
  if (path_ == GpuPath::ipc) return {std::move(ipc_lease_)};
  pinned_leases_.resize(rails());
  if (path_ == GpuPath::small_pinned)
    pinned_leases_[0] =
        device_->lease_small_pinned(small_pinned_round_bytes(connections_.group().size));
  return std::exchange(pinned_leases_, {});
}

void PathNegotiation::abandon() noexcept {
  if (ipc_lease_) ipc_lease_->abandon();
  ipc_lease_.reset();
  pinned_leases_.clear();
}

void PathNegotiation::warn_of_fallback(std::string_view cause) const {
  log(LogLevel::warning, connections_.name(connections_.group().rank),
      " cannot share GPU memory, so its group's data goes through the host: ", cause);
}

}  // namespace gloo_rocm
