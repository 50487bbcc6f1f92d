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

bool blocking_wait_from_environment(bool otherwise) try {
  constexpr const char* kName = "GLOO_ROCM_BLOCKING_WAIT";
  const std::optional<std::string> text = read_variable(kName);
  return text ? parse_boolean(kName, *text) : otherwise;
} catch (const Error&) {
  std::rethrow_exception(as_torch_error(std::current_exception()));
}

// PyTorch's default group is named "0", and stays the library's "world". PyTorch's name for a split
// may list all its ranks, and so be too long for the library.
std::optional<std::string> library_name(const BackendOptions& options) {
  const std::string& name = options.group_name;
  if (name.empty() || (name == "0" && options.global_ranks_in_group.empty())) return std::nullopt;
  std::size_t length = 100;
  if (name.size() <= length) return "group " + name;
  while (length > 0 && (name[length] & 0xc0) == 0x80) --length;  // Within a UTF-8 character
  return concat("group ", name.substr(0, length), "...");
}

}  // namespace

gloo_rocm::Options BackendOptions::settings_for(int rank, int size,
                                                std::chrono::milliseconds limit) const {
  gloo_rocm::Options result = settings;
  result.rank = rank;
  result.size = size;
  result.timeout = library_timeout(limit);
  for (const std::uint64_t global : global_ranks_in_group) {
    if (!std::in_range<int>(global)) refuse_call(global, " is too large for a global rank");
    result.global_ranks.push_back(static_cast<int>(global));
  }
  return result;
}

c10::intrusive_ptr<Backend> Backend::join(c10::intrusive_ptr<c10d::Store> store, int rank, int size,
                                          BackendOptions options) {
  if (!options.blocking_wait)
    options.blocking_wait = blocking_wait_from_environment(options.is_gloo);
  options.settings.name = library_name(options);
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
      is_gloo_(options.is_gloo),
      options_(options) {
  pg_uid_ = options.group_name;
  start_runner(std::move(communicator), "");
  init();
}

Backend::~Backend() {
  if (runner_) close_without_throwing(*runner_);
  if (name_ && generation_ == ForkLock::generation()) name_->detach();
}

void Backend::start_runner(Communicator communicator, std::string suffix) {
  if (name_) name_->detach();
  name_ = std::make_shared<GroupName>(*this, std::move(suffix), options_.global_ranks_in_group);
  auto group = std::make_shared<Group>(std::move(communicator), name_, is_gloo_);
  group->is_timed = is_timed_.load();
  runner_ =
      Runner::make(std::move(group), options_.timeout, options_.blocking_wait.value_or(false));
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
  // Stock Gloo serves whoever still holds the group, as a DDP model does after training.
  const std::exception_ptr failure = is_gloo_ ? current->flush() : current->close();
  if (failure) std::rethrow_exception(failure);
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

void Backend::enableCollectivesTiming() {
  is_timed_ = true;
  if (const std::shared_ptr<Runner> current = runner_if_any()) current->group()->is_timed = true;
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
  if (given) {
    options.timeout = given->timeout;
    options.group_name = given->group_name;
  }
  options.is_gloo = is_gloo_;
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
  return once_per_store(store, [&] {
    return join(c10::make_intrusive<c10d::PrefixStore>(c10::str(ranks.front()), store),
                static_cast<int>(place - ranks.begin()), static_cast<int>(ranks.size()),
                own_options);
  });
}

// PyTorch numbers the ranks as they arrive, so each rank has to tell the others who it is.
Backend::Pointer Backend::merge(const c10::intrusive_ptr<c10d::Store>& store,
                                const c10::intrusive_ptr<Options>& options, const int& rank,
                                const int& size) {
  if (!store) refuse_call("a process group needs a store");
  if (rank < 0 || rank >= size) refuse_call("there is no rank ", rank, " in a group of ", size);
  BackendOptions own_options = options_for_subgroup(options, {rank_});
  return once_per_store(store, [&] {
    const auto place = c10::make_intrusive<c10d::PrefixStore>("merge", store);
    std::vector<std::uint64_t>& global = own_options.global_ranks_in_group;
    global = as_global_ranks(exchange_global_ranks(place, rank, size, global.front(),
                                                   library_timeout(own_options.timeout)));
    return join(place, rank, size, own_options);
  });
}

Backend::Pointer Backend::once_per_store(const c10::intrusive_ptr<c10d::Store>& store,
                                         c10::function_ref<Pointer()> make) {
  if (const std::lock_guard lock(mutex_); store == store_of_last_subgroup_) {
    if (Pointer subgroup = last_subgroup_.lock()) return subgroup;
  }
  const Pointer subgroup = make();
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
