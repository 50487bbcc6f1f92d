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
  Call call{request, key_of(request),
            gloo_rocm::Deadline::after(unlimited_if_zero(request.timeout))};
  Lock lock(mutex_);
  calls_.push_back(&call);
  has_changed_.notify_all();
  while (call.stage != Call::Stage::done) {
    if (call.stage == Call::Stage::chosen) {
      has_changed_.wait(lock);
    } else if (failure_) {
      break;
    } else if (gloo_rocm::Communicator* dedicated = dedicated_.find(call.key)) {
      perform_on(*dedicated, lock, call);
    } else if (!has_leader_) {
      lead(lock, call);
    } else if (!call.deadline.has_passed()) {
      has_changed_.wait_for(lock, call.deadline.longest_sleep());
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
      if (call->stage == Call::Stage::waiting && dedicated_.find(call->key) == nullptr)
        keys_.push_back(call->key);
    }
    lock.unlock();
    vote(own);
    lock.lock();
    for (const Key key : vote_.agreed) perform_next(lock, key);
    // Not earlier, or a chosen call could use the new communicator on one rank and not on another.
    if (!failure_) dedicated_.open_if_due(*communicators_, lock);
    empty_votes_ = vote_.agreed.empty() ? empty_votes_ + 1 : 0;
    if (!vote_.absent.empty() && own.deadline.has_passed()) {
      time_out(own, MakeString(vote_.absent.size() > 1 ? "ranks " : "rank ",
                               MakeString(vote_.absent, ", "), " called only other collectives"));
    } else if (empty_votes_ > 1) {
      // The missing call may come on any rank, so all keep voting, but ever more rarely.
      has_changed_.wait_for(lock, std::min(empty_votes_, 250) * 20us);
    }
  } catch (const std::exception& error) {
    if (!lock) lock.lock();
    fail_in(own, error);
  }
  has_leader_ = false;
  has_changed_.notify_all();
}

void Sequencer::vote(const Call& own) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(own.deadline.remaining());
  // A rank that is only pausing between votes must not be reported as late.
  const gloo_rocm::CallOptions options{.timeout = std::max(left, empty_votes_ > 0 ? 250ms : 1ms)};
  std::ranges::sort(keys_);
  std::array<Key, 2> extremes{keys_.front(), -keys_.front()};
  communicators_->collectives.allreduce(std::span(extremes), gloo_rocm::ReduceOp::max, options);
  vote_.absent.clear();
  if (extremes[0] != -extremes[1]) return compare_lists(own, options);
  vote_.agreed.assign(1, keys_.front());
}

void Sequencer::compare_lists(const Call& own, const gloo_rocm::CallOptions& options) {
  gloo_rocm::Communicator& comm = communicators_->collectives;
  const std::size_t count = keys_.size();
  std::vector<std::size_t> counts(comm.size());
  comm.allgather({&count, 1}, std::span(counts), options);
  std::vector<Key> all(std::accumulate(counts.begin(), counts.end(), std::size_t{0}));
  comm.allgatherv(std::span(keys_), {std::span(all), counts}, options);

  vote_.agreed = keys_;
  std::span<const Key> rest = all;
  for (int rank = 0; rank < comm.size(); rest = rest.subspan(counts[rank++])) {
    const std::span<const Key> theirs = rest.first(counts[rank]);
    std::vector<Key> common;
    std::ranges::set_intersection(vote_.agreed, theirs, std::back_inserter(common));
    vote_.agreed = std::move(common);
    if (!std::ranges::binary_search(theirs, own.key)) vote_.absent.push_back(rank);
  }
}

// A call stops waiting only when it is chosen, or after a failure. So the search finds the call.
void Sequencer::perform_next(Lock& lock, Key key) {
  if (failure_) return;
  Call& call = **std::ranges::find_if(calls_, [key](const Call* each) {
    return each->key == key && each->stage == Call::Stage::waiting;
  });
  dedicated_.count(call.request);
  perform_on(communicators_->collectives, lock, call);
}

void Sequencer::perform_on(gloo_rocm::Communicator& comm, Lock& lock, Call& call) {
  call.stage = Call::Stage::chosen;
  const auto refusals = refusals_.extract(call.key);
  lock.unlock();
  try {
    for (int left = refusals ? refusals.mapped() : 0; left > 0; --left) comm.skip_collective();
    perform(comm, call.request);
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
  communicators_->abort(cause);
  has_changed_.notify_all();
}

// A TimeoutError before the call's own deadline was passed on by another rank. This library's copy
// of the Clock has stood still while the core was waiting, so only real time can tell.
void Sequencer::fail_in(const Call& call, const std::exception& error) {
  const auto age =
      std::chrono::ceil<std::chrono::milliseconds>(gloo_rocm::RealClock::now() - call.start);
  if (dynamic_cast<const gloo_rocm::TimeoutError*>(&error) &&
      age >= unlimited_if_zero(call.request.timeout))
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
