#include "python/backend/bootstrap.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <memory>
#include <set>
#include <thread>
#include <utility>

#include "python/backend/errors.h"
#include "python/backend/interpreter.h"
#include "support/parse.h"
#include "support/thread.h"

namespace gloo_rocm::pytorch {
namespace {

class TorchStore final : public Store {
 public:
  explicit TorchStore(c10::intrusive_ptr<c10d::Store> store) : store_(std::move(store)) {}

  void set(const std::string& key, const std::string& value) override {
    use([&] { store_->set(key, value); });
  }

  std::string get(const std::string& key) override {
    return use([&] { return store_->get_to_str(key); });
  }

  // PyTorch's own wait logs a warning when it times out, and holds up other users of the store.
  bool wait(const std::string& key, std::chrono::milliseconds timeout) override {
    using namespace std::chrono_literals;
    const Clock::time_point start = Clock::now();
    const Deadline deadline = Deadline::after(timeout);
    while (!use([&] { return store_->check({key}); })) {
      if (deadline.has_passed()) return false;
      const auto pause = std::clamp<Clock::duration>((Clock::now() - start) / 8, 200us, 100ms);
      std::this_thread::sleep_for(deadline.at_most(pause).remaining());
    }
    return true;
  }

  // A get() of a key that has been deleted would wait for it.
  void remove(const std::string& key) override { set(key, ""); }

  std::atomic<bool> is_abandoned = false;
  std::atomic<bool> has_failed = false;

 private:
  template <class Use>
  std::invoke_result_t<Use> use(Use action) {
    if (is_abandoned) throw Error("the start was interrupted");
    try {
      return action();
    } catch (const std::exception& error) {
      has_failed = true;
      const auto* own = dynamic_cast<const c10::Error*>(&error);
      throw Error(c10::str("PyTorch's store has failed: ",
                           own != nullptr ? own->what_without_backtrace() : error.what()));
    }
  }

  const c10::intrusive_ptr<c10d::Store> store_;
};

// For the handler of an `error` that may have come from `store`.
[[noreturn]] void rethrow_for_torch(const TorchStore& store, const Error& error) {
  if (store.has_failed) throw torch_error<c10::DistStoreError>("store error", error.what());
  std::rethrow_exception(as_torch_error(std::current_exception()));
}

}  // namespace

// PyTorch names a group by its number, so ranks that disagree on its members still meet.
void require_same_members(Communicator& communicator, const std::vector<std::uint64_t>& own) {
  if (own.empty()) return;
  const std::size_t size = own.size();
  std::vector<std::uint64_t> extremes(2 * size);
  for (std::size_t rank = 0; rank < size; ++rank) {
    extremes[rank] = own[rank];
    extremes[size + rank] = ~own[rank];
  }
  communicator.allreduce(std::span(extremes), ReduceOp::max);
  for (std::size_t rank = 0; rank < size; ++rank) {
    const std::uint64_t least = ~extremes[size + rank];
    if (least >= extremes[rank]) continue;
    throw MismatchError(c10::str("ranks disagree on the members of a new group: for some its rank ",
                                 rank, " is global rank ", least, ", and for others ",
                                 extremes[rank], ". All ranks must give new_group the same list"));
  }
}

std::vector<std::uint64_t> exchange_global_ranks(c10::intrusive_ptr<c10d::Store> store, int rank,
                                                 int size, std::uint64_t own,
                                                 std::chrono::milliseconds timeout) {
  TorchStore adapter(std::move(store));
  const WithoutGil unlocked;
  const Deadline deadline = Deadline::after(timeout);
  std::vector<std::uint64_t> ranks;
  try {
    adapter.set(concat("global_rank/", rank), concat(own));
    for (int peer = 0; peer < size; ++peer) {
      const std::string key = concat("global_rank/", peer);
      const auto has_arrived = [&](std::chrono::milliseconds time) {
        return adapter.wait(key, time);
      };
      if (!wait_interruptibly(has_arrived, deadline)) {
        throw TimeoutError(
            concat("rank ", peer, " of ", size, " did not arrive within ", describe(timeout)));
      }
      const std::optional<std::int64_t> global = to_integer(adapter.get(key));
      if (!global) throw Error(concat("something else has written the store's key ", key));
      ranks.push_back(*global);
    }
  } catch (const Error& error) {
    rethrow_for_torch(adapter, error);
  }
  return ranks;
}

std::vector<std::uint64_t> as_global_ranks(std::vector<std::uint64_t> ranks) {
  const bool are_different = std::set(ranks.begin(), ranks.end()).size() == ranks.size();
  const bool are_positions = std::ranges::is_sorted(ranks) && ranks.back() == ranks.size() - 1;
  if (!are_different || are_positions) ranks.clear();
  return ranks;
}

Communicator make_interruptibly(std::function<Communicator()> make) {
  const auto task = std::make_shared<std::packaged_task<Communicator()>>(std::move(make));
  std::future<Communicator> made = task->get_future();
  const WithoutGil unlocked;
  std::thread thread = start_thread("gloo_rocm start", [task] { (*task)(); });
  auto interruption = c10::make_scope_exit([&thread] { thread.detach(); });
  wait_interruptibly([&made](std::chrono::milliseconds time) {
    return made.wait_for(time) == std::future_status::ready;
  });
  interruption.release();
  thread.join();
  return made.get();
}

Communicator join_via_store(c10::intrusive_ptr<c10d::Store> store,
                            const gloo_rocm::Options& options,
                            const std::function<void(Communicator&)>& check) {
  if (!store) refuse_call("a process group needs a store");
  const auto adapter = std::make_shared<TorchStore>(std::move(store));
  const auto end = c10::make_scope_exit([&adapter] { adapter->is_abandoned = true; });
  try {
    return make_interruptibly([adapter, options, check] {
      Communicator communicator(*adapter, options);
      check(communicator);
      return communicator;
    });
  } catch (const Error& error) {
    rethrow_for_torch(*adapter, error);
  }
}

}  // namespace gloo_rocm::pytorch
