// PyTorch's way to change a group's members: the program collects a handle from each member, and
// all members pass these handles to reconfigure(). They then meet in the store like any new group,
// so it does not matter which groups they were in before.

#include <algorithm>
#include <array>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <utility>
#include <variant>

#include "python/backend/backend.h"
#include "python/backend/bootstrap.h"
#include "python/backend/errors.h"
#include "support/hash.h"
#include "support/host.h"

#ifdef C10D_BACKEND_HAS_RECONFIGURE

namespace gloo_rocm::pytorch {
namespace {

using Handles = std::vector<c10d::ReconfigureHandle>;

// The rank has a fixed width, so that handles sort by it.
std::string make_handle(int rank) {
  const std::string digits = std::to_string(rank);
  constexpr std::size_t kWidth = 10;
  return c10::str(kBackendName, ":", std::string(kWidth - digits.size(), '0'), digits, ":",
                  random_hex(16));
}

// In the order of the new ranks.
Handles checked_handles(const c10d::ReconfigureOptions& options, const std::string& own) {
  Handles given =
      std::visit([](const auto& all) { return Handles(all.begin(), all.end()); }, options.handles);
  for (const std::string& handle : given) {
    if (handle.size() != own.size() || !handle.starts_with(c10::str(kBackendName, ":")))
      refuse_call("reconfigure: '", handle, "' is not a handle of this backend");
  }
  Handles sorted = given;
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end())
    refuse_call("reconfigure: the handle '", *twice, "' is given twice");
  if (!std::ranges::binary_search(sorted, own))
    refuse_call("reconfigure: this rank's handle, '", own, "', is not among the handles");
  return std::holds_alternative<Handles>(options.handles) ? std::move(given) : std::move(sorted);
}

void require_same_handles(Communicator& communicator, const Handles& handles) {
  std::string all;
  for (const std::string& handle : handles) all += handle;
  const std::uint64_t hash = fnv1a(all);
  std::array extremes{hash, ~hash};
  communicator.allreduce(std::span(extremes), ReduceOp::max);
  if (extremes[0] != ~extremes[1])
    throw MismatchError("ranks disagree on the handles for reconfigure, or on their order");
}

c10::intrusive_ptr<c10d::Work> completed_work() {
  const auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
  future->markCompleted(Tensors());
  return c10d::Work::create_from_future(future);
}

}  // namespace

Backend::Backend(c10::intrusive_ptr<c10d::Store> store, int rank, int size, BackendOptions options)
    : c10d::Backend(rank, size), options_(std::move(options)), store_(std::move(store)) {
  if (!store_) refuse_call("a process group needs a store");
  if (rank < 0 || rank >= size) refuse_call("there is no rank ", rank, " in a group of ", size);
  handle_ = make_handle(rank);
  init();
}

c10d::ReconfigureHandle Backend::get_reconfigure_handle() const {
  if (!supportsReconfigure()) refuse_call("the group was not created with enable_reconfigure=True");
  return handle_;
}

// The old group is untouched until the new group has started. So it survives a failure, and no
// member leaves it while another member is still in a call.
Backend::WorkPointer Backend::reconfigure(const c10d::ReconfigureOptions& options) {
  require_same_process(generation_);
  const Handles handles = checked_handles(options, get_reconfigure_handle());
  std::unique_lock lock(mutex_);
  if (!store_) refuse_call("the process group has been destroyed");
  const std::chrono::milliseconds timeout = options.timeout.value_or(options_.timeout);
  if (timeout.count() < 0) refuse_call("reconfigure: the timeout is ", timeout.count(), " ms");
  if (!used_uuids_.insert(options.uuid).second)
    refuse_call("reconfigure: the uuid ", options.uuid, " was already used");

  // Rank 0 has never used this uuid, so the store has no stale keys with this prefix.
  auto store = c10::make_intrusive<c10d::PrefixStore>(
      c10::str("reconfigure/", options.uuid, "/", handles.front()), store_);
  const auto rank = static_cast<int>(std::ranges::find(handles, handle_) - handles.begin());
  const auto size = static_cast<int>(handles.size());
  const gloo_rocm::Options settings = options_.settings_for(rank, size, timeout);
  lock.unlock();
  Communicator communicator =
      join_via_store(std::move(store), settings,
                     [handles](Communicator& joined) { require_same_handles(joined, handles); });

  const std::shared_ptr<Runner> old = runner_if_any();
  if (old) old->await_callbacks();
  lock.lock();
  options_.global_ranks_in_group.clear();
  runner_ = make_runner(std::move(communicator), options_);
  rank_ = rank;
  size_ = size;
  lock.unlock();
  if (old) close_without_throwing(*old);
  return completed_work();
}

}  // namespace gloo_rocm::pytorch

#endif
