// The members' side of growing a group. They wait until the recruiter has enough newcomers, start
// the larger group with them, and agree on whether it has started on every member. If it has not,
// they try again with the newcomers that are left or come later.

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <utility>

#include "gloo_rocm/communicator.h"
#include "gloo_rocm/larger_group.h"
#include "gloo_rocm/plan/patterns.h"
#include "gloo_rocm/sized_options.h"
#include "rendezvous/newcomers.h"
#include "rendezvous/stores/remote_store.h"
#include "support/log.h"

namespace gloo_rocm::detail {
namespace {

using std::chrono::milliseconds;

// The recruiter reports this often, so that the other members do not take it for stalled.
constexpr milliseconds kRecruiting{250};

template <class... Parts>
[[noreturn]] void refuse_growth(const Parts&... parts) {
  throw InvalidArgument(concat("grow: ", parts...));
}

milliseconds saturating_sum(milliseconds first, milliseconds second) {
  return std::min(first, milliseconds::max() - second) + second;
}

// What the recruiter tells the other members.
enum class Progress : std::uint8_t { waiting, ready, timed_out, failed };

// The agreement on using the larger group. For as long as this object exists, the other members
// wait for this rank to enter.
class Commitment {
 public:
  Commitment(Job& job, RankMap members) : job_(job), members_(std::move(members)) {
    const EventLoop::Lock lock = job_.loop().lock();
    job_.agreements().attach(members_);
  }
  Commitment(const Commitment&) = delete;
  Commitment& operator=(const Commitment&) = delete;
  ~Commitment() {
    const EventLoop::Lock lock = job_.loop().lock();
    job_.agreements().detach(members_.path());
  }

  // Enters, and returns whether all members have.
  bool is_unanimous(milliseconds timeout) {
    EventLoop::Lock lock = job_.loop().lock();
    return std::ssize(job_.agreements().agree(lock, members_.path(), {timeout, timeout})) ==
           members_.group().size;
  }

 private:
  Job& job_;
  const RankMap members_;
};

class Growth {
 public:
  // Throws InvalidArgument, and sends nothing. `store` is the caller's own, or null.
  Growth(Communicator& group, CommunicatorImpl& impl, Store* store, int count,
         const GrowOptions& options)
      : group_(group),
        impl_(impl),
        count_(count),
        timeout_(impl.timeout_of(options, [](const auto&... parts) { refuse_growth(parts...); })),
        settings_(impl.connections().settings()),
        store_(store) {
    if (count < 1) refuse_growth("the count must be positive, not ", count);
    if (count > kMaxRanks - group.size())
      refuse_growth(group.size(), " and ", count, " ranks are more than the ", kMaxRanks,
                    " that a group may have");
    if (store == nullptr && !options.store.empty())
      settings_.store = parse_store_url("GrowOptions::store", options.store);
    if (store == nullptr && !settings_.store)
      refuse_growth(
          "this group has not met at a store's URL. Pass a Store, or set GrowOptions::store");
    meeting_ = Meeting::for_newcomers(settings_, store == nullptr ? settings_.store : std::nullopt);
    if (impl.connections().topology().hosts.count() > 1)
      meeting_.listen.addresses = settings_.listen.addresses;
    const int traced_rank = settings_.traced_rank();
    settings_.rank = group.rank();
    settings_.size = group.size() + count;
    settings_.label.global_ranks.clear();
    for (int rank = 0; rank < group.size(); ++rank) {
      settings_.label.global_ranks.push_back(
          impl.connections().ranks().global_rank(rank).value_or(GroupLabel::kUnknown));
    }
    if (settings_.trace && settings_.traced_rank() != traced_rank)
      settings_.trace = settings_.trace->for_rank(settings_.traced_rank());
  }

  std::unique_ptr<CommunicatorImpl> run() try {
    choose_recruiter();
    deadline_ = Deadline::after(timeout_);
    while (true) {
      // Only a call that needs all members shows that one of them has died or hangs.
      while (tell(recruiter_rank_, [this] { return recruit(); }) == Progress::waiting)
        group_.barrier();
      if (std::unique_ptr<CommunicatorImpl> larger = attempt()) return larger;
      if (recruiter_) recruiter_->dismiss();
      group_.barrier({.timeout = time_for_attempt()});
    }
  } catch (const std::exception&) {
    std::rethrow_exception(
        as_public(std::current_exception(),
                  "grow failed on " + impl_.connections().ranks().short_name(group_.rank())));
  }

 private:
  // Only a member on the host that its URL names can serve the built-in store.
  void choose_recruiter() {
    const TcpStoreUrl* served = store_ ? nullptr : std::get_if<TcpStoreUrl>(&*settings_.store);
    const bool can_serve = served == nullptr || foreign_addresses_of(*served).empty();
    std::array values{count_, -count_, can_serve ? group_.rank() : kMaxRanks};
    group_.allreduce(std::span(values), ReduceOp::min);
    if (values[0] != -values[1]) {
      throw MismatchError(concat("ranks disagree: they ask for between ", values[0], " and ",
                                 -values[1], " newcomers"));
    }
    recruiter_rank_ = values[2] < kMaxRanks ? values[2] : 0;
    if (values[2] == kMaxRanks)
      problem_ =
          ". No member seems to be on the store's host, so name another in GrowOptions::store";
  }

  milliseconds time_for_store() const { return saturating_sum(timeout_, timers::kSilence); }

  // One member may have given up at once, while another waits out the bootstrap and the barrier.
  milliseconds time_for_attempt() const {
    return 2 * LargerGroup::time_for_step(settings_) + timers::kSilence;
  }

  std::string broadcast(int root, std::string text, const CallOptions& options = {}) {
    std::uint64_t size = text.size();
    group_.broadcast({&size, 1}, root, options);
    text.resize(size);
    if (size > 0) group_.broadcast(std::span(text), root);
    return text;
  }

  // Runs `step` on `rank`, and gives all members its result or its error.
  template <class Step>
  Progress tell(int rank, Step step) {
    WireWriter writer;
    try {
      const Progress progress = rank == group_.rank() ? step() : Progress::waiting;
      writer.put(progress).put(progress == Progress::timed_out ? describe_timeout() : "");
    } catch (const std::exception& error) {
      writer.put(Progress::failed)
          .put(concat(impl_.connections().name(rank), " failed: ", explain(error)));
    }
    WireReader reader(broadcast(rank, writer.bytes(),
                                {.timeout = saturating_sum(time_for_store(), settings_.timeout)}));
    const auto progress = reader.get<Progress>();
    const std::string message = reader.get_string();
    if (progress == Progress::timed_out) throw TimeoutError(message);
    if (progress == Progress::failed) throw Error(message);
    return progress;
  }

  std::string describe_timeout() {
    return concat("after ", describe(timeout_), ", ", recruiter_->describe_progress(), problem_);
  }

  Progress recruit() {
    if (!recruiter_) {
      if (store_ == nullptr) {
        opened_store_ = open_store(*settings_.store, /*rank=*/0, time_for_store(),
                                   {meeting_.key, settings_.job_for_newcomers});
      }
      Participant self = meeting_.participant(settings_);
      self.job = settings_.job_for_newcomers;
      recruiter_.emplace(store_ ? *store_ : *opened_store_, self, meeting_.listen, count_);
    } else if (deadline_.has_passed()) {
      return Progress::timed_out;
    }
    return recruiter_->await_newcomers(deadline_.at_most(kRecruiting)) ? Progress::ready
                                                                       : Progress::waiting;
  }

  // Null if the larger group has not started on every member.
  std::unique_ptr<CommunicatorImpl> attempt() {
    const Connections& old = impl_.connections();
    const std::string name = concat("grow.", impl_.count_growth());
    std::optional<Commitment> commitment;
    std::optional<LargerGroup> larger;
    on_all_members([&] {
      commitment.emplace(*old.job(), old.ranks().subgroup(name, everyone(old.group())));
      larger.emplace(settings_, meeting_, group_.size());
    });
    if (!start(*larger)) return nullptr;
    try {
      if (!commitment->is_unanimous(time_for_attempt())) return nullptr;
    } catch (const std::exception& error) {
      impl_.doubt_membership();
      old.abort(concat("the members could not agree on growing: ", error.what()));
      throw;
    }
    // Nobody may drop the old group before all members know the decision.
    try {
      larger->confirm();
    } catch (const Error&) {
      // The decision stands, so this is a failure of the larger group, which its next call reports.
    }
    return larger->take();
  }

  template <class Step>
  void on_all_members(Step step) {
    std::exception_ptr error;
    try {
      step();
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    int failed = error ? group_.rank() : -1;
    group_.allreduce({&failed, 1}, ReduceOp::max);
    if (failed >= 0) tell(failed, [&]() -> Progress { std::rethrow_exception(error); });
  }

  std::set<int> dead_members() const {
    const Connections& old = impl_.connections();
    const EventLoop::Lock lock = old.job()->loop().lock();
    std::set<int> ranks;
    for (const int job_rank : old.job()->dead()) {
      if (const std::optional<int> rank = old.ranks().rank_of(job_rank)) ranks.insert(*rank);
    }
    return ranks;
  }

  // If a member is the cause of a failure, the next call on the old group reports that.
  bool start(LargerGroup& larger) try {
    const auto share = [this](const std::string& own) {
      std::string unique_id = broadcast(0, own);
      if (recruiter_) {
        recruiter_->issue(
            {group_.size(), group_.size(), settings_.size, settings_.job_for_newcomers, unique_id});
      }
      return unique_id;
    };
    // All members have just taken part in a call, so any earlier report of a member's death is
    // false.
    const auto poll = [this, known = dead_members()](bool has_joined) {
      const Connections& old = impl_.connections();
      if (old.has_failed()) throw Error("the group has failed");
      for (const int rank : dead_members()) {
        if (!known.contains(rank)) throw old.ranks().loss_of(rank);
      }
      if (recruiter_ && has_joined) recruiter_->check_newcomers();
    };
    larger.start({group_.rank() == 0 ? "" : share(""), share, poll});
    return true;
  } catch (const std::exception& error) {
    problem_ = concat(". An attempt has failed: ", explain(error));
    log(LogLevel::info, impl_.connections().ranks().own_name(), " goes on waiting for newcomers",
        problem_);
    return false;
  }

  Communicator& group_;
  CommunicatorImpl& impl_;
  const int count_;
  const milliseconds timeout_;
  Settings settings_;  // Of the larger group.
  Meeting meeting_;
  int recruiter_rank_ = 0;
  std::string problem_;  // For the error of a timeout.

  // Only the recruiter uses these.
  Store* const store_;
  std::unique_ptr<Store> opened_store_;
  std::optional<Recruiter> recruiter_;
  Deadline deadline_ = Deadline::never();
};

}  // namespace

std::unique_ptr<CommunicatorImpl> CommunicatorImpl::grow(Communicator& group, Store* store,
                                                         int count,
                                                         const GrowOptions& options) try {
  engine().require_own();
  std::optional<Growth> growth;
  try {
    growth.emplace(group, *this, store, count, load_options(options, "GrowOptions"));
  } catch (const std::exception&) {
    count_refusal(0);
    throw;
  }
  std::unique_ptr<CommunicatorImpl> larger = growth->run();
  log(LogLevel::info, connections().ranks().own_name(), " has grown its group from ", group_.size,
      " to ", larger->group_.size, " ranks");
  return larger;
} catch (const std::bad_alloc&) {
  rethrow_as_error();
}

}  // namespace gloo_rocm::detail
