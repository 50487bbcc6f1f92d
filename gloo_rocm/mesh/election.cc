#include "gloo_rocm/mesh/election.h"

#include <algorithm>
#include <exception>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "gloo_rocm/mesh/survey.h"
#include "gloo_rocm/plan/patterns.h"
#include "support/host.h"
#include "support/remote_error.h"
#include "support/text.h"
#include "transport/links.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kLastChance{500};

// Has a rank's record show that it has come, until it gives up.
class Attendance {
 public:
  Attendance(Switchboard& switchboard, std::string path)
      : switchboard_(switchboard), path_(std::move(path)) {
    mark(true);
  }
  Attendance(const Attendance&) = delete;
  Attendance& operator=(const Attendance&) = delete;
  ~Attendance() {
    if (std::uncaught_exceptions() > exceptions_) mark(false);
  }

 private:
  void mark(bool is_there) {
    const ServiceThread::Lock lock = switchboard_.thread().lock();
    switchboard_.council().hear(path_).is_shrinking = is_there;
  }

  Switchboard& switchboard_;
  std::string path_;
  int exceptions_ = std::uncaught_exceptions();
};

WireWriter question_on(const std::string& path, const Motion& motion) {
  WireWriter question;
  motion.write(question.put(Topic::ballot).put(path));
  return question;
}

class Election {
 public:
  Election(Switchboard& switchboard, const Directory& directory, milliseconds timeout,
           const std::vector<int>& late)
      : switchboard_(switchboard),
        directory_(directory),
        end_of_waiting_(Deadline::after(timeout)),
        late_(late.begin(), late.end()) {}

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

  struct Absence {
    Reply::Kind kind{};
    Deadline expiry = Deadline::passed();
  };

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
    Survey survey(directory_, question_on(directory_.path(), motion));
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
        absent_[reply.rank] = {reply.kind, Deadline::after(kLastChance)};
      }
    }
    return records;
  }

  // Most ranks find one among the first few, so that a large group does not ask everyone about
  // everyone.
  bool has_leader() {
    constexpr int kBatch = 16;
    for (int first = 0; first < self_ && !decision_; first += kBatch) {
      std::vector<int> batch(std::min(kBatch, directory_.group().size - first));
      std::iota(batch.begin(), batch.end(), first);
      for (const auto& [rank, record] : put({}, batch)) {
        if (rank < self_ && record.is_shrinking) return true;
      }
    }
    return false;
  }

  bool is_yet_to_come(int rank, const Record& record) const {
    return record.has_group && !record.is_shrinking && !end_of_waiting_.has_passed() &&
           !(late_.contains(rank) && last_chance_.has_passed());
  }

  // A rank that has missed one question must not be lost while all wait for another.
  void forgive_old_silences() {
    has_asked_twice_ = false;
    std::erase_if(absent_, [](const auto& entry) {
      return entry.second.kind == Reply::Kind::silent && entry.second.expiry.has_passed();
    });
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
        if (is_yet_to_come(rank, record)) return forgive_old_silences();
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

  // A refusal alone may be a firewall's.
  bool is_proven_dead(int rank) const {
    const Member& member = directory_.member(rank);
    return absent_.at(rank).kind == Reply::Kind::refused &&
           (lost_.contains(directory_.job_rank(rank)) ||
            (member.host_identity == directory_.self().host_identity && has_ended(member.pid)));
  }

  // False if it is worth another try. Of two equal halves, that with the lowest rank counts.
  bool is_carried(const Records& records, std::uint64_t ballot) {
    const auto is_outbid = [ballot](const auto& entry) { return entry.second.promised != ballot; };
    if (std::ranges::any_of(records, is_outbid)) return false;
    std::vector<int> doubtful;
    for (const auto& [rank, absence] : absent_) {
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
    throw Failure(
        Failure::Kind::peer,
        concat("it reaches only ", records.size(), " of the ", records.size() + doubtful.size(),
               " ranks that may be alive, and not ", describe_ranks(doubtful),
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
  const Deadline last_chance_ = Deadline::after(kLastChance);
  const std::set<int> late_;

  std::map<int, Absence> absent_;
  std::set<int> lost_;
  bool has_asked_twice_ = false;
  std::uint64_t highest_ballot_ = 0;
  std::optional<std::vector<int>> decision_;
};

}  // namespace

std::vector<int> elect_survivors(Switchboard& switchboard, const Directory& directory,
                                 milliseconds timeout, const std::vector<int>& late) {
  const Attendance attendance(switchboard, directory.path());
  return Election(switchboard, directory, timeout, late).hold();
}

void await_members(Switchboard& switchboard, const Directory& directory, const std::string& path,
                   const std::vector<int>& members, milliseconds timeout) {
  const Attendance attendance(switchboard, path);
  const Deadline deadline = Deadline::after(timeout);
  std::vector<int> missing = members;
  std::erase(missing, directory.group().rank);
  for (milliseconds pause{1}; !missing.empty(); pause = std::min(2 * pause, milliseconds(100))) {
    if (deadline.has_passed()) {
      throw Failure::timeout(concat(describe_ranks(missing),
                                    " did not ask for these members within ", describe(timeout)),
                             missing);
    }
    sleep_for(pause, deadline);
    Survey survey(directory, question_on(path, {}));
    for (const int rank : missing) survey.ask(rank);
    for (Reply& reply : survey.finish()) {
      if (reply.kind == Reply::Kind::refused) throw directory.loss_of(reply.rank);
      if (reply.kind == Reply::Kind::answered && Record::read(reply.body).is_shrinking)
        std::erase(missing, reply.rank);
    }
  }
}

}  // namespace gloo_rocm
