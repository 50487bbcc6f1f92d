#include "compat/sequencer.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <numeric>
#include <span>

#include "compat/collectives.h"

namespace gloo::compat {

using namespace std::chrono_literals;

void Sequencer::run(const Request& request) {
  Call call{request, key_of(request), deadline_after(unlimited_if_zero(request.timeout))};
  Lock lock(mutex_);
  calls_.push_back(&call);
  has_changed_.notify_all();
  while (call.stage != Call::Stage::done) {
    if (call.stage == Call::Stage::chosen) {
      has_changed_.wait(lock);
    } else if (failure_) {
      break;
    } else if (gloo_rocm::Communicator* bypass = bypasses_.find(call.key)) {
      perform_on(*bypass, lock, call);
    } else if (!has_leader_) {
      lead(lock, call);
    } else if (Clock::now() < call.deadline) {
      has_changed_.wait_until(lock, call.deadline);
    } else {
      time_out(call, "another thread is waiting in a collective");
    }
  }
  std::erase(calls_, &call);
  has_changed_.notify_all();
  if (call.error) std::rethrow_exception(call.error);
  if (call.stage != Call::Stage::done) throw IoException(*failure_);
}

void Sequencer::count_refusal(const Request& request) {
  const Lock lock(mutex_);
  ++refusals_[key_of(request)];
}

void Sequencer::lead(Lock& lock, const Call& own) {
  has_leader_ = true;
  try {
    keys_.clear();
    for (const Call* call : calls_) {
      if (call->stage == Call::Stage::waiting && bypasses_.find(call->key) == nullptr)
        keys_.push_back(call->key);
    }
    lock.unlock();
    vote(own);
    lock.lock();
    for (const Key key : ballot_.agreed) perform_next(lock, key);
    // Only now, or a call on the ballot could take the new bypass on one rank and not on another.
    if (!failure_) bypasses_.open_if_due(*group_, lock);
    fruitless_votes_ = ballot_.agreed.empty() ? fruitless_votes_ + 1 : 0;
    if (!ballot_.absent.empty() && Clock::now() >= own.deadline) {
      time_out(own, MakeString(ballot_.absent.size() > 1 ? "ranks " : "rank ",
                               MakeString(ballot_.absent, ", "), " called only other collectives"));
    } else if (fruitless_votes_ > 1) {
      // The missing call may come on any rank, so all keep voting, but ever more rarely.
      has_changed_.wait_for(lock, std::min(fruitless_votes_, 250) * 20us);
    }
  } catch (const std::exception& error) {
    if (!lock) lock.lock();
    fail_in(own, error);
  }
  has_leader_ = false;
  has_changed_.notify_all();
}

void Sequencer::vote(const Call& own) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(own.deadline - Clock::now());
  // A rank that is there, but pausing between votes, must not be taken for one that is late.
  const gloo_rocm::CallOptions options{.timeout =
                                           std::max(left, fruitless_votes_ > 0 ? 250ms : 1ms)};
  std::ranges::sort(keys_);
  std::array<Key, 2> extremes{keys_.front(), -keys_.front()};
  group_->collectives.allreduce(std::span(extremes), gloo_rocm::ReduceOp::max, options);
  ballot_.absent.clear();
  if (extremes[0] != -extremes[1]) return compare_lists(own, options);
  ballot_.agreed.assign(1, keys_.front());
}

void Sequencer::compare_lists(const Call& own, const gloo_rocm::CallOptions& options) {
  gloo_rocm::Communicator& ranks = group_->collectives;
  const std::size_t count = keys_.size();
  std::vector<std::size_t> counts(ranks.size());
  ranks.allgather({&count, 1}, std::span(counts), options);
  std::vector<Key> all(std::accumulate(counts.begin(), counts.end(), std::size_t{0}));
  ranks.allgatherv(std::span(keys_), {std::span(all), counts}, options);

  ballot_.agreed = keys_;
  std::span<const Key> rest = all;
  for (int rank = 0; rank < ranks.size(); rest = rest.subspan(counts[rank++])) {
    const std::span<const Key> theirs = rest.first(counts[rank]);
    std::vector<Key> common;
    std::ranges::set_intersection(ballot_.agreed, theirs, std::back_inserter(common));
    ballot_.agreed = std::move(common);
    if (!std::ranges::binary_search(theirs, own.key)) ballot_.absent.push_back(rank);
  }
}

// A call stops waiting only if it is chosen, or after a failure. So without one, it is there.
void Sequencer::perform_next(Lock& lock, Key key) {
  if (failure_) return;
  Call& call = **std::ranges::find_if(calls_, [key](const Call* each) {
    return each->key == key && each->stage == Call::Stage::waiting;
  });
  bypasses_.count(call.request);
  perform_on(group_->collectives, lock, call);
}

void Sequencer::perform_on(gloo_rocm::Communicator& ranks, Lock& lock, Call& call) {
  call.stage = Call::Stage::chosen;
  const auto refusals = refusals_.extract(call.key);
  lock.unlock();
  try {
    for (int left = refusals ? refusals.mapped() : 0; left > 0; --left) ranks.skip_collective();
    perform(ranks, call.request);
    lock.lock();
    call.stage = Call::Stage::done;
  } catch (const gloo_rocm::InvalidArgument& error) {
    lock.lock();
    call.stage = Call::Stage::done;
    call.error = std::make_exception_ptr(
        EnforceNotMet(__FILE__, __LINE__, "the arguments are valid", error.what()));
  } catch (const std::exception& error) {
    lock.lock();
    fail_in(call, error);
  } catch (...) {
    lock.lock();
    fail_in(call, Exception("the reduce function threw what is not a std::exception"));
  }
  if (call.stage != Call::Stage::done) call.stage = Call::Stage::waiting;
  has_changed_.notify_all();
}

void Sequencer::fail(const std::string& cause) {
  if (failure_) return;
  failure_ = cause;
  group_->abort(cause);
  has_changed_.notify_all();
}

// A timeout may be that of another rank, which has passed it on.
void Sequencer::fail_in(const Call& call, const std::exception& error) {
  if (dynamic_cast<const gloo_rocm::TimeoutError*>(&error) && Clock::now() >= call.deadline)
    return time_out(call, error.what());
  fail(MakeString(describe(call.request), " failed: ", error.what()));
}

void Sequencer::time_out(const Call& call, const std::string& detail) {
  fail(MakeString("Timed out waiting ", call.request.timeout.count(), "ms for ",
                  describe(call.request), " to complete: ", detail));
}

void Sequencer::close() {
  Lock lock(mutex_);
  if (!calls_.empty()) fail(kIsClosed);
  if (!failure_) failure_ = kIsClosed;
  has_changed_.wait(lock, [this] { return calls_.empty(); });
}

}  // namespace gloo::compat
