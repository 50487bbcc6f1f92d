#include "python/backend/backend.h"

#include <algorithm>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <utility>

#include "python/backend/bootstrap.h"
#include "python/backend/errors.h"

namespace gloo_rocm::pytorch {

c10::intrusive_ptr<Backend> Backend::join(c10::intrusive_ptr<c10d::Store> store, int rank, int size,
                                          const BackendOptions& options) {
  gloo_rocm::Options settings = options.settings;
  settings.rank = rank;
  settings.size = size;
  settings.timeout = library_timeout(options.timeout);
  return c10::make_intrusive<Backend>(
      join_via_store(std::move(store), settings, options.global_ranks_in_group), options);
}

Backend::Backend(Communicator communicator, const BackendOptions& options)
    : c10d::Backend(communicator.rank(), communicator.size()),
      runner_(Runner::make(
          std::make_shared<Group>(std::move(communicator), options.global_ranks_in_group),
          options.timeout)),
      options_(options) {
  init();
}

Backend::~Backend() {
  try {
    runner_->close();
  } catch (const std::exception&) {
    // A signal has interrupted close(), which has aborted the group. Now close() need not wait.
    runner_->close();
  }
}

// Returns a copy, because PyTorch changes it to make the options of a subgroup.
c10::intrusive_ptr<Backend::Options> Backend::getBackendOptions() {
  const std::lock_guard lock(mutex_);
  return options_.clone();
}

void Backend::setTimeout(std::chrono::milliseconds timeout) {
  if (timeout.count() < 0) refuse_call("the timeout is ", timeout.count(), " ms");
  const std::lock_guard lock(mutex_);
  options_.timeout = timeout;
  runner_->set_timeout(timeout);
}

// PyTorch calls no shutdown() after this, and may keep the object for long.
void Backend::abort() {
  runner_->abort({});
}

BackendOptions Backend::options_for_subgroup(const c10::intrusive_ptr<Options>& given,
                                             const std::vector<int>& ranks) {
  const std::lock_guard lock(mutex_);
  const auto* own = dynamic_cast<const BackendOptions*>(given.get());
  BackendOptions options = own != nullptr ? *own : options_;
  if (given) options.timeout = given->timeout;
  const std::vector<std::uint64_t>& global = options_.global_ranks_in_group;
  options.global_ranks_in_group.clear();
  for (const int rank : ranks) {
    if (rank < 0 || rank >= size_) refuse_call("there is no rank ", rank, " in a group of ", size_);
    options.global_ranks_in_group.push_back(global.empty() ? rank : global.at(rank));
  }
  return options;
}

// Ranks outside the subgroup need not call this, so the subgroup meets in the store like any group.
Backend::Pointer Backend::split(const c10::intrusive_ptr<c10d::Store>& store,
                                const std::vector<int>& ranks,
                                const c10::intrusive_ptr<Options>& options) {
  const BackendOptions own_options = options_for_subgroup(options, ranks);
  const auto place = std::ranges::find(ranks, rank_);
  if (place == ranks.end()) return {};
  if (const std::lock_guard lock(mutex_); store == store_of_last_subgroup_) {
    if (Pointer subgroup = last_subgroup_.lock()) return subgroup;
  }
  const Pointer subgroup =
      join(c10::make_intrusive<c10d::PrefixStore>(c10::str(ranks.front()), store),
           static_cast<int>(place - ranks.begin()), static_cast<int>(ranks.size()), own_options);
  const std::lock_guard lock(mutex_);
  store_of_last_subgroup_ = store;
  last_subgroup_ = subgroup;
  return subgroup;
}

Backend::Pointer Backend::shrink(const std::vector<std::int64_t>& excluded, int /*flags*/,
                                 const c10::intrusive_ptr<Options>& options) {
  std::vector<int> members;
  for (int rank = 0; rank < size_; ++rank) {
    if (std::ranges::count(excluded, rank) == 0) members.push_back(rank);
  }
  BackendOptions own_options = options_for_subgroup(options, members);
  const std::shared_ptr<Group> group = runner_->group();
  try {
    return c10::make_intrusive<Backend>(
        make_interruptibly([group, members, timeout = library_timeout(own_options.timeout)] {
          return group->communicator.shrink_to(members, {.timeout = timeout});
        }),
        own_options);
  } catch (const Error&) {
    std::rethrow_exception(group->explain(std::current_exception()));
  }
}

Backend::WorkPointer Backend::endCoalescing() {
  return runner_->run({c10d::OpType::COALESCED, "gloo_rocm:coalesced"}, {}, {}, {},
                      [this](CallContext& call) { call.work.follow(runner_->end_batch()); });
}

}  // namespace gloo_rocm::pytorch
