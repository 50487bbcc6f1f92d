#include "python/backend/backend.h"

#include <algorithm>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <utility>

#include "python/backend/bootstrap.h"
#include "python/backend/errors.h"
#include "python/backend/interpreter.h"
#include "support/parse.h"

namespace gloo_rocm::pytorch {
namespace {

bool blocking_wait_from_environment() try {
  constexpr const char* kName = "GLOO_ROCM_BLOCKING_WAIT";
  const std::optional<std::string> text = read_variable(kName);
  return text && parse_boolean(kName, *text);
} catch (const Error&) {
  std::rethrow_exception(as_torch_error(std::current_exception()));
}

}  // namespace

gloo_rocm::Options BackendOptions::settings_for(int rank, int size,
                                                std::chrono::milliseconds limit) const {
  gloo_rocm::Options result = settings;
  result.rank = rank;
  result.size = size;
  result.timeout = library_timeout(limit);
  return result;
}

c10::intrusive_ptr<Backend> Backend::join(c10::intrusive_ptr<c10d::Store> store, int rank, int size,
                                          BackendOptions options) {
  if (!options.blocking_wait) options.blocking_wait = blocking_wait_from_environment();
#ifdef C10D_BACKEND_HAS_RECONFIGURE
  if (options.enable_reconfigure)
    return c10::make_intrusive<Backend>(std::move(store), rank, size, std::move(options));
#endif
  const auto check = [members = options.global_ranks_in_group](Communicator& joined) {
    require_same_members(joined, members);
  };
  return c10::make_intrusive<Backend>(
      join_via_store(std::move(store), options.settings_for(rank, size, options.timeout), check),
      options);
}

Backend::Backend(Communicator communicator, const BackendOptions& options)
    : c10d::Backend(communicator.rank(), communicator.size()),
      runner_(make_runner(std::move(communicator), options)),
      options_(options) {
  init();
}

Backend::~Backend() {
  if (runner_) close_without_throwing(*runner_);
}

std::shared_ptr<Runner> Backend::make_runner(Communicator communicator,
                                             const BackendOptions& options) {
  return Runner::make(
      std::make_shared<Group>(std::move(communicator), options.global_ranks_in_group),
      options.timeout, options.blocking_wait.value_or(false));
}

void Backend::close_without_throwing(Runner& runner) {
  std::exception_ptr failure;
  try {
    failure = runner.close();
  } catch (const std::exception&) {
    // A signal has interrupted close(), which has aborted the group. Now close() need not wait.
    runner.close();
  }
  if (failure) print_error(failure);
}

// In a forked child, a thread that no longer exists may hold the mutex.
std::shared_ptr<Runner> Backend::runner_if_any() {
  if (generation_ != ForkLock::generation()) return nullptr;
  const std::lock_guard lock(mutex_);
  return runner_;
}

std::shared_ptr<Runner> Backend::runner() {
  require_same_process(generation_);
  std::shared_ptr<Runner> current = runner_if_any();
  if (!current) refuse_call("the group has no members until its first reconfigure");
  return current;
}

std::uint64_t Backend::getSequenceNumberForGroup() {
  const std::shared_ptr<Runner> current = runner_if_any();
  return current ? current->sequence() : 0;
}

c10d::ErrorType Backend::getError() {
  const std::shared_ptr<Runner> current = runner_if_any();
  return current ? current->state() : c10d::ErrorType::SUCCESS;
}

void Backend::shutdown() {
  if (generation_ != ForkLock::generation()) return;
  std::unique_lock lock(mutex_);
  const c10::intrusive_ptr<c10d::Store> store = std::move(store_);  // Its end may need the GIL.
  const std::shared_ptr<Runner> current = runner_;
  lock.unlock();
  if (!current) return;
  if (is_handling_error()) current->give_up_sends();
  current->await_callbacks();
  if (const std::exception_ptr failure = current->close()) std::rethrow_exception(failure);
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
  if (runner_) runner_->set_timeout(timeout);
}

// PyTorch calls no shutdown() after this, and may keep the object for long.
void Backend::abort() {
  if (const std::shared_ptr<Runner> current = runner_if_any()) current->abort({});
}

BackendOptions Backend::options_for_subgroup(const c10::intrusive_ptr<Options>& given,
                                             const std::vector<int>& ranks) {
  const std::lock_guard lock(mutex_);
  const auto* own = dynamic_cast<const BackendOptions*>(given.get());
  BackendOptions options = own != nullptr ? *own : options_;
  if (given) options.timeout = given->timeout;
#ifdef C10D_BACKEND_HAS_RECONFIGURE
  options.enable_reconfigure = false;
#endif
  if (!options.blocking_wait) options.blocking_wait = options_.blocking_wait;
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
  const std::shared_ptr<Group> group = runner()->group();
  try {
    return c10::make_intrusive<Backend>(
        make_interruptibly([group, members, timeout = library_timeout(own_options.timeout)] {
          return group->shrink_to(members, timeout);
        }),
        own_options);
  } catch (const Error&) {
    std::rethrow_exception(group->explain(std::current_exception()));
  }
}

}  // namespace gloo_rocm::pytorch
