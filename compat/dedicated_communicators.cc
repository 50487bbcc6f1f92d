#include "compat/dedicated_communicators.h"

#include <algorithm>
#include <span>

#include "gloo/compat/deadline.h"

namespace gloo::compat {
namespace {

// A new communicator and its links cost as much as many votes, and an algorithm object may run only
// once.
constexpr int kStreakForCommunicator = 16;

}  // namespace

gloo_rocm::Communicator* DedicatedCommunicators::find(Key key) const {
  for (const auto& [user, comm] : entries_) {
    if (user.key == key) return comm;
  }
  return nullptr;
}

void DedicatedCommunicators::count(const Request& request) {
  if (request.collective != Collective::allreduce) return;
  if (key_of(request) != candidate_.key) {
    candidate_ = {key_of(request), request.is_tag_a_slot, request.slot_holder};
    streak_ = 0;
  }
  ++streak_;
  timeout_ = unlimited_if_zero(request.timeout);
}

void DedicatedCommunicators::open_if_due(Communicators& communicators,
                                         std::unique_lock<std::mutex>& lock) {
  if (streak_ < kStreakForCommunicator) return;
  streak_ = 0;
  auto& [user, comm] = entries_[candidate_.is_object ? 1 : 0];
  int is_taken = comm != nullptr && !(user.is_object && user.slot_holder.expired()) ? 1 : 0;
  gloo_rocm::Communicator* opened = comm;
  const gloo_rocm::CallOptions options{
      .timeout = std::max<std::chrono::milliseconds>(timeout_, std::chrono::seconds(1))};
  lock.unlock();
  communicators.collectives.allreduce(std::span(&is_taken, 1), gloo_rocm::ReduceOp::max, options);
  if (opened == nullptr) opened = &communicators.add_communicator(options);
  lock.lock();
  if (is_taken != 0) return;
  user = candidate_;
  comm = opened;
}

}  // namespace gloo::compat
