#include "gloo_rocm/mesh/election.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "gloo_rocm/mesh/survey.h"
#include "gloo_rocm/plan/patterns.h"
#include "rendezvous/failure.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;

class Election {
 public:
  Election(Switchboard& switchboard, const Directory& directory, milliseconds timeout)
      : switchboard_(switchboard),
        directory_(directory),
        end_of_waiting_(Deadline::after(timeout)) {
    set_shrinking(true);
  }
  Election(const Election&) = delete;
  Election& operator=(const Election&) = delete;
  ~Election() { set_shrinking(false); }

  std::vector<int> hold() {
    for (milliseconds pause{2};; pause = std::min(2 * pause, milliseconds(100))) {
      hear_own({});
      if (!decision_ && !has_leader() && !decision_) lead();
      if (decision_) return checked(*decision_);
      ServiceThread::Lock lock = switchboard_.thread().lock();
      switchboard_.await_decision(lock, directory_.path(), pause);
    }
  }

 private:
  using Records = std::map<int, Record>;

  void set_shrinking(bool is_shrinking) {
    const ServiceThread::Lock lock = switchboard_.thread().lock();
    switchboard_.council().hear(directory_.path()).is_shrinking = is_shrinking;
  }

  void note(const Record& record) {
    if (record.is_decided) decision_ = record.accepted.members;
    lost_.insert(record.lost.begin(), record.lost.end());
    highest_ballot_ = std::max(highest_ballot_, record.promised);
  }

  Record hear_own(const Motion& motion) {
    const ServiceThread::Lock lock = switchboard_.thread().lock();
    Record record = switchboard_.hear(directory_.path(), motion);
    note(record);
    return record;
  }

  // A rank that has failed to answer is not asked again, since each silence takes a while.
  Records put(const Motion& motion, const std::vector<int>& ranks) {
    WireWriter question;
    motion.write(question.put(Topic::ballot));
    Survey survey(directory_, std::move(question));
    Records records;
    for (const int rank : ranks) {
      if (rank == self_) {
        records[rank] = hear_own(motion);
      } else if (!absent_.contains(rank)) {
        survey.ask(rank);
      }
    }
    for (Reply& reply : survey.finish()) {
      if (reply.kind == Reply::Kind::answered) {
        note(records[reply.rank] = Record::read(reply.body));
      } else {
        absent_[reply.rank] = reply.kind;
      }
    }
    return records;
  }

  // Most ranks find one at the first try, so that a large group does not ask everyone about everyone.
  bool has_leader() {
    for (int first = 0, end = 0; first < self_ && !decision_; first = end) {
      end = std::min(self_, 4 * first + 1);
      const std::vector<int> all = everyone({0, end});
      for (const auto& [rank, record] : put({}, {all.begin() + first, all.end()})) {
        if (record.is_shrinking) return true;
      }
    }
    return false;
  }

  void lead() {
    const std::uint64_t ballot = (highest_ballot_ / kMaxRanks + 1) * kMaxRanks + self_;
    const Records promises = put({ballot}, everyone(directory_.group()));
    if (decision_ || !is_carried(promises, ballot)) return;

    Motion motion;
    for (const auto& [rank, record] : promises) {
      if (record.accepted.ballot > motion.ballot) motion = record.accepted;
    }
    if (motion.ballot == 0) {
      for (const auto& [rank, record] : promises) {
        const bool is_yet_to_come = record.has_group && !record.is_shrinking;
        if (is_yet_to_come && !end_of_waiting_.has_passed()) return;
        if (record.is_shrinking) motion.members.push_back(rank);
      }
    }
    motion.ballot = ballot;
    const Records votes = put(motion, everyone(directory_.group()));
    if (decision_ || !is_carried(votes, ballot)) return;
    decision_ = motion.members;
    const ServiceThread::Lock lock = switchboard_.thread().lock();
    switchboard_.proclaim(directory_, motion.members);
  }

  // A firewall can make a living rank refuse, but not between two ranks of one host.
  bool is_proven_dead(int rank) const {
    const auto absence = absent_.find(rank);
    return absence != absent_.end() && absence->second == Reply::Kind::refused &&
           (lost_.contains(directory_.job_rank(rank)) ||
            directory_.member(rank).host_identity == directory_.self().host_identity);
  }

  // False if it is worth another try. Of two equal halves, that with the lowest rank counts.
  bool is_carried(const Records& records, std::uint64_t ballot) {
    const auto is_outbid = [ballot](const auto& entry) { return entry.second.promised != ballot; };
    if (std::ranges::any_of(records, is_outbid)) return false;
    std::vector<int> doubtful;
    for (const auto& [rank, kind] : absent_) {
      if (!is_proven_dead(rank)) doubtful.push_back(rank);
    }
    if (records.size() > doubtful.size() ||
        (records.size() == doubtful.size() && records.begin()->first < doubtful.front())) {
      return true;
    }
    if (!std::exchange(has_asked_twice_, true)) {
      absent_.clear();
      return false;
    }
    throw Failure(Failure::Kind::peer,
                  concat("it reaches only ", records.size(), " of the ",
                         records.size() + doubtful.size(), " ranks that may be alive, and not ",
                         describe_ranks(doubtful),
                         ". To go on without a majority, list the members with shrink_to"),
                  doubtful.front());
  }

  std::vector<int> checked(std::vector<int> members) const {
    if (members.empty() || members.back() >= directory_.group().size ||
        std::ranges::adjacent_find(members, std::greater_equal()) != members.end()) {
      throw Error("the survivors' decision is damaged");
    }
    return members;
  }

  Switchboard& switchboard_;
  const Directory& directory_;
  const int self_ = directory_.group().rank;
  const Deadline end_of_waiting_;

  std::map<int, Reply::Kind> absent_;
  std::set<int> lost_;
  bool has_asked_twice_ = false;
  std::uint64_t highest_ballot_ = 0;
  std::optional<std::vector<int>> decision_;
};

}  // namespace

std::vector<int> elect_survivors(Switchboard& switchboard, const Directory& directory,
                                 milliseconds timeout) {
  return Election(switchboard, directory, timeout).hold();
}

}  // namespace gloo_rocm
