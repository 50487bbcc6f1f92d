// Rank 0's side of assembling a group.

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "rendezvous/application.h"
#include "rendezvous/claim.h"
#include "rendezvous/invitation.h"
#include "rendezvous/lobby.h"
#include "rendezvous/visit.h"
#include "support/host.h"
#include "support/remote_error.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

// How long ranks that are a little late are still told why there will be no group.
constexpr milliseconds kLinger = 2s;

// How long the rank 0 of an earlier invitation gets to show that it is alive. Only a host that is
// gone or a process that is stopped takes all of it.
constexpr milliseconds kTimeToShowLife = 500ms;

// How long the number of a rank that may be left over stays open to a rival. Waiting ranks look at
// the store at least every 200 ms.
constexpr milliseconds kTimeForARival = 500ms;

// How many applicants wait at one rank.
constexpr std::size_t kFanOut = 16;

// A launcher may bind each rank to a core of its own, so what counts is a host's cores together.
// Ranks in one process share its threads, so further cores are of no use to them.
std::vector<Member> share_out_cores(const std::map<int, Application>& applications) {
  struct Host {
    int quota = 0;
    std::set<int> cores;
    std::multiset<int> pids;
  };
  std::map<std::string, Host> hosts;
  for (const auto& [rank, application] : applications) {
    Host& host = hosts[application.applicant.member.host_identity];
    host.quota = std::max(host.quota, application.core_quota);
    host.cores.insert(application.cores.begin(), application.cores.end());
    host.pids.insert(application.applicant.member.pid);
  }
  std::vector<Member> members;
  for (const auto& [rank, application] : applications) {
    Member& member = members.emplace_back(application.applicant.member);
    const Host& host = hosts[member.host_identity];
    const std::size_t cores =
        host.quota > 0 ? std::min<std::size_t>(host.quota, host.cores.size()) : host.cores.size();
    const std::size_t usable = host.pids.count(member.pid) > 1 ? 1 : application.cores.size();
    member.cores = static_cast<std::uint8_t>(
        std::min<std::size_t>({cores / host.pids.size(), usable, UINT8_MAX}));
  }
  return members;
}

// No two living ranks have the same.
std::string address_of(const Member& member) {
  return member.host_identity + join(member.endpoints, " ", std::mem_fn(&Endpoint::text));
}

class Reception {
 public:
  Reception(const Applicant& self, const MeetingPlace& place, Doorway& doorway,
            milliseconds timeout)
      : self_(self),
        place_(place),
        doorway_(doorway),
        timeout_(timeout),
        deadline_(Deadline::after(timeout)),
        lobby_(doorway, token_),
        claim_(place.store, self),
        invitation_(place.store, self, token_) {
    applications_.emplace(0, Application::of(self));
  }

  Roster hold() {
    refuse_to_be_second();
    // This comes before any claim: the MPI store delivers only rank 0's first key unprompted.
    invitation_.post();
    try {
      while (!is_complete()) attend();
      refuse_surplus();
      withdraw();
    } catch (const Failure& failure) {
      turn_all_away(failure);
      throw;
    } catch (const std::exception& error) {
      turn_all_away(Report{Report::Kind::failed, 0, error.what()}.as_failure(self_.member));
      throw;
    }
    Roster roster{token_, share_out_cores(applications_)};
    lobby_.dismiss_unconfirmed();
    lobby_.answer_all(encode_roster(roster.members), Deadline::after(timeout_));
    return roster;
  }

 private:
  // Replacing the invitation of a living rank 0 would share the ranks out between the two. Applying
  // to that rank fails its start as well.
  void refuse_to_be_second() const {
    const std::string text = peek(place_.store, kInvitationKey);
    if (!is_invitation_for(self_, text)) return;
    const Invitation earlier = Invitation::decode(text);
    if (address_of(earlier.host) == address_of(self_.member))
      return;  // This rank has its port now.
    try {
      Visit(routes_to(earlier.host, self_.member),
            {Token(earlier.token, self_.secret), Purpose::join, 0, 0, applications_.at(0).encode()})
          .finish(deadline_.at_most(kTimeToShowLife));
    } catch (const ConnectionError&) {
      return;
    }
    throw one_number_twice(describe(0, earlier.host), applications_.at(0).who());
  }

  // A further rank of this job at the door of a complete group shows that there are two jobs.
  void refuse_surplus() {
    while (!time_for_rivals_.has_passed()) attend_until(time_for_rivals_);
    for (const Greeting& greeting : lobby_.unconfirmed_greetings(deadline_)) {
      try {
        const Application application = Application::decode(greeting);
        // A rank may greet by several routes.
        if (!applications_.contains(greeting.from) ||
            address_of(member(greeting.from)) != address_of(application.applicant.member))
          admit(application);
      } catch (const ConnectionError&) {
        continue;  // It is no application.
      }
    }
  }

  bool have_all_applied() const { return std::ssize(applications_) == self_.group_size; }

  // A rank that is still on its way might find that its parent has taken the roster and gone.
  bool is_complete() const {
    return have_all_applied() && lobby_.ranks_at(Guest::Stage::referred).empty();
  }

  void attend() {
    if (deadline_.has_passed()) throw absence(concat("within ", describe(timeout_)));
    if (claim_.check()) invitation_.maintain();
    attend_until(deadline_.at_most(claim_.time_to_check()));
  }

  void attend_until(Deadline deadline) {
    lobby_.attend(deadline, [this](Guest& guest, const Report& report) { hear(guest, report); });
  }

  void hear(Guest& guest, const Report& report) {
    switch (report.kind) {
      case Report::Kind::arrived:
        if (admit(Application::decode(guest.greeting))) return refer(guest);
        guest.socket = {};
        return;
      case Report::Kind::moved: guest.socket = {}; return;
      case Report::Kind::stays: guest.stage = Guest::Stage::staying; return;
      case Report::Kind::out_of_time:
        if (is_complete()) return;  // Its last word will be the roster.
        throw absence(concat("within the timeout of rank ", report.rank));
      case Report::Kind::died:
      case Report::Kind::failed: throw report.as_failure(member(report.rank));
    }
  }

  // False for a rank of another job, which knows from the invitation why it is turned away.
  bool admit(const Application& application) {
    const Applicant& other = application.applicant;
    if (!other.job.matches(self_.job)) {
      other_job_ = concat("; rank 0, of ", self_.job.describe(), ", turned away ",
                          application.who(), " of ", other.job.describe());
      return false;
    }
    arrivals_.push_back(other.rank);
    allow_for_rivals(application);
    refuse_second_name(application);
    const std::string host = applications_.at(0).who();
    if (other.group_size != self_.group_size) {
      throw mismatch(host, " expects ", self_.group_size, " ranks, but ", application.who(),
                     " expects ", other.group_size);
    }
    if (other.terms != self_.terms) {
      throw mismatch(host, " has ", self_.terms, ", but ", application.who(), " has ", other.terms);
    }
    if (other.rank < 0 || other.rank >= self_.group_size) {
      throw mismatch(application.who(), " is outside the group");
    }
    if (const auto [first, is_new] = applications_.emplace(other.rank, application); !is_new) {
      throw one_number_twice(first->second.who(), application.who());
    }
    return true;
  }

  // The applicant may be left over if it has waited long. After a long pause between arrivals, so
  // may rank 0 and all who came before. A large group that arrives steadily makes no such pause.
  void allow_for_rivals(const Application& latest) {
    is_one_attempt_ = is_one_attempt_ && self_.job.is_same_attempt(latest.applicant.job);
    if (place_.has_url && !is_one_attempt_ && (latest.has_waited_long || long_pause_.has_passed()))
      time_for_rivals_ = Deadline::after(kTimeForARival);
    long_pause_ = Deadline::after(kLongWait);
  }

  // A rank 0 without a name matches every presumed name, and cannot know which is its job's.
  void refuse_second_name(const Application& latest) {
    const JobId& job = latest.applicant.job;
    if (job.name().empty()) return;
    if (!first_named_) first_named_ = latest;
    const JobId& first = first_named_->applicant.job;
    if (!job.matches(first))
      throw mismatch(describe_other_job(first_named_->who(), first, latest.who(), job));
  }

  // The order of arrival is read as a heap, so a parent has always come before its guests.
  void refer(Guest& latest) const {
    const int parent = arrivals_[(arrivals_.size() - 2) / kFanOut];
    if (parent == 0) return;
    latest.stage = Guest::Stage::referred;
    latest.tell(Referral{parent, member(parent)}.encode(), deadline_);
  }

  const Member& member(int rank) const { return applications_.at(rank).applicant.member; }

  std::vector<int> missing_ranks() const {
    // Ranks that have stopped halfway in are then the cause: the others may be right behind them.
    if (have_all_applied() || lobby_.is_full()) {
      std::set<int> stuck;
      for (const auto stage : {Guest::Stage::welcomed, Guest::Stage::referred}) {
        for (const int rank : lobby_.ranks_at(stage)) stuck.insert(rank);
      }
      if (!stuck.empty()) return {stuck.begin(), stuck.end()};
    }
    std::vector<int> missing;
    for (int rank = 0; rank < self_.group_size; ++rank) {
      if (!applications_.contains(rank)) missing.push_back(rank);
    }
    return missing;
  }

  Failure absence(const std::string& when) const {
    const bool is_hidden = std::ranges::all_of(self_.member.endpoints, &Endpoint::is_loopback);
    return {Failure::Kind::timeout,
            concat(describe_ranks(missing_ranks()), " did not arrive ", when,
                   is_hidden ? "; rank 0 listens on loopback only" : "", mention_of_other_secrets(),
                   other_job_)};
  }

  // They may have been strangers, so this is no more than a hint.
  std::string mention_of_other_secrets() const {
    std::vector<int> ranks = missing_ranks();
    std::erase_if(ranks, [this](int rank) { return !doorway_.turned_away().contains(rank); });
    if (ranks.empty()) return "";
    return concat("; rank 0 turned away what claimed to be ", describe_ranks(ranks),
                  ", as they have different secrets");
  }

  template <class... Parts>
  static Failure mismatch(const Parts&... parts) {
    return {Failure::Kind::mismatch, concat(parts...)};
  }

  void withdraw() {
    if (std::exchange(has_withdrawn_, true)) return;
    claim_.withdraw();
    invitation_.withdraw();
    if (place_.leave) place_.leave();
  }

  void turn_all_away(const Failure& failure) noexcept {
    try {
      const std::string answer = encode_refusal(failure, 0);
      const Deadline deadline = Deadline::after(kLinger);
      auto told = std::ssize(arrivals_) + lobby_.answer_all(answer, deadline);
      const bool lingers = failure.kind() != Failure::Kind::timeout;
      while (lingers && told < self_.group_size && !deadline.has_passed()) {
        told += tell_latecomers(answer, deadline);
      }
      withdraw();
    } catch (const std::exception&) {
      return;  // The first cause is the one to report.
    }
  }

  // Returns how many it has told.
  int tell_latecomers(const std::string& answer, Deadline deadline) {
    int told = 0;
    try {
      lobby_.attend(deadline, [&](Guest& latecomer, const Report& /*arrival*/) {
        latecomer.tell(answer, deadline);
        latecomer.socket = {};
        ++told;
      });
    } catch (const Error&) {
      // Out of descriptors, which may be the very failure. Those who are in make room.
      if (lobby_.ranks_at(Guest::Stage::welcomed).empty()) throw;
      told += lobby_.answer_all(answer, deadline);
    }
    return told;
  }

  const Applicant& self_;
  const MeetingPlace& place_;
  const Doorway& doorway_;
  const milliseconds timeout_;
  const Deadline deadline_;
  const Token token_{random_hex(16), self_.secret};
  std::map<int, Application> applications_;
  std::vector<int> arrivals_{0};  // The ranks, in the order in which they came.
  Lobby lobby_;
  Claim claim_;
  PostedInvitation invitation_;
  std::string other_job_;  // A clause about the last rank of another job that has applied.
  std::optional<Application> first_named_;  // The first applicant whose job has a name.
  bool is_one_attempt_ = true;              // Whether the names show that of all ranks so far.
  Deadline long_pause_ = Deadline::after(kLongWait);
  Deadline time_for_rivals_ = Deadline::passed();
  bool has_withdrawn_ = false;
};

}  // namespace

Roster receive_applicants(const Applicant& self, const MeetingPlace& place, Doorway& doorway,
                          milliseconds timeout) {
  return Reception(self, place, doorway, timeout).hold();
}

}  // namespace gloo_rocm
