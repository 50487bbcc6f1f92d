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
#include "support/parse.h"

#ifdef C10D_BACKEND_HAS_RECONFIGURE

namespace gloo_rocm::pytorch {
namespace {

using Handles = std::vector<c10d::ReconfigureHandle>;

// The rank has a fixed width, so that handles sort by it.
constexpr std::size_t kRankWidth = 10;

std::string make_handle(int global_rank) {
  const std::string digits = std::to_string(global_rank);
  return c10::str(kBackendName, ":", std::string(kRankWidth - digits.size(), '0'), digits, ":",
                  random_hex(16));
}

[[noreturn]] void refuse_handle(const std::string& handle) {
  refuse_call("reconfigure: '", handle, "' is not a handle of this backend");
}

std::vector<std::uint64_t> global_ranks_in(const Handles& handles) {
  std::vector<std::uint64_t> ranks;
  for (const std::string& handle : handles) {
    const std::int64_t rank =
        to_integer(handle.substr(handle.find(':') + 1, kRankWidth)).value_or(-1);
    if (rank < 0) refuse_handle(handle);
    ranks.push_back(rank);
  }
  return as_global_ranks(std::move(ranks));
}

// In the order of the new ranks.
Handles checked_handles(const c10d::ReconfigureOptions& options, const std::string& own) {
  Handles given =
      std::visit([](const auto& all) { return Handles(all.begin(), all.end()); }, options.handles);
  for (const std::string& handle : given) {
    if (handle.size() != own.size() || !handle.starts_with(c10::str(kBackendName, ":")))
      refuse_handle(handle);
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
    : c10d::Backend(rank, size),
      is_gloo_(options.is_gloo),
      options_(std::move(options)),
      store_(std::move(store)) {
  if (!store_) refuse_call("a process group needs a store");
  if (rank < 0 || rank >= size) refuse_call("there is no rank ", rank, " in a group of ", size);
  const std::vector<int> global = options_.settings_for(rank, size, options_.timeout).global_ranks;
  handle_ = make_handle(std::ssize(global) == size ? global[rank] : rank);
  pg_uid_ = options_.group_name;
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
  const std::vector<std::uint64_t> global_ranks = global_ranks_in(handles);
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
  BackendOptions changed = options_;
  lock.unlock();
  changed.global_ranks_in_group = global_ranks;
  Communicator communicator =
      join_via_store(std::move(store), changed.settings_for(rank, size, timeout),
                     [handles](Communicator& joined) { require_same_handles(joined, handles); });

  const std::shared_ptr<Runner> old = runner_if_any();
  if (old) old->await_callbacks();
  lock.lock();
  options_.global_ranks_in_group = global_ranks;
  start_runner(std::move(communicator), c10::str(":reconfigure:", options.uuid));
  rank_ = rank;
  size_ = size;
  lock.unlock();
  if (old) close_without_throwing(*old);
  return completed_work();
}

}  // namespace gloo_rocm::pytorch

#endif
