// Rank 0's side of assembling a group.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "rendezvous/application.h"
#include "rendezvous/claim.h"
#include "rendezvous/failure.h"
#include "support/host.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

// How long ranks that are a little late are still told why there will be no group.
constexpr milliseconds kLinger = 2s;

// A launcher may bind each rank to a core of its own, so what counts is a host's cores together.
std::vector<Member> mark_crowded_hosts(const std::map<int, Application>& applications) {
  struct Host {
    int ranks = 0;
    int quota = 0;
    std::set<int> cores;
  };
  std::map<std::string, Host> hosts;
  for (const auto& [rank, application] : applications) {
    Host& host = hosts[application.applicant.member.host_identity];
    ++host.ranks;
    host.quota = std::max(host.quota, application.core_quota);
    host.cores.insert(application.cores.begin(), application.cores.end());
  }
  std::vector<Member> members;
  for (const auto& [rank, application] : applications) {
    Member& member = members.emplace_back(application.applicant.member);
    const Host& host = hosts[member.host_identity];
    member.is_crowded =
        host.ranks > std::ssize(host.cores) || (host.quota > 0 && host.ranks > host.quota);
  }
  return members;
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
        claim_(place.store, self.rank, self.member) {
    applications_.emplace(0, Application::of(self));
  }

  Roster hold() {
    // This comes before any claim: the MPI store delivers only rank 0's first key unprompted.
    place_.store.set(kInvitationKey, Invitation{token_, self_.member}.encode());
    try {
      while (std::ssize(applications_) < self_.group_size) admit_next();
      withdraw();
    } catch (const Failure& failure) {
      turn_all_away(failure);
      throw;
    } catch (const std::exception& error) {
      const std::string cause = concat(applications_.at(0).who(), " failed: ", error.what());
      turn_all_away(Failure(Failure::Kind::peer, cause, 0));
      throw;
    }
    Roster roster{token_, mark_crowded_hosts(applications_)};
    WireWriter answer;
    answer.put(Answer::roster);
    for (const Member& member : roster.members) write_member(answer, member);
    const Deadline deadline = Deadline::after(timeout_);
    for (const Visitor& guest : guests_) tell(guest, answer, deadline);
    return roster;
  }

 private:
  void admit_next() {
    if (std::optional<Visitor> visitor = doorway_.next(token_)) {
      if (visitor->greeting.purpose == Purpose::join) admit(std::move(*visitor));
      return;
    }
    std::vector<pollfd> events;
    for (const Visitor& guest : guests_) events.push_back({guest.socket.get(), POLLIN, 0});
    doorway_.watch(events);
    if (deadline_.has_passed()) throw absence(concat("within ", describe(timeout_)));
    if (!wait_for(events, deadline_.at_most(claim_.time_to_check()))) claim_.check();
    for (std::size_t i = 0; i < guests_.size(); ++i) {
      if (events[i].revents != 0) hear_from(guests_[i]);
    }
  }

  void admit(Visitor visitor) {
    if (!visitor.welcome(deadline_)) return;  // If it is still there, it applies again.
    const Application application = Application::decode(visitor.greeting);
    if (application.has_claimed) claimants_.push_back(application.applicant.rank);
    guests_.push_back(std::move(visitor));
    const Applicant& other = application.applicant;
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
      throw mismatch("two ranks have one number: ", first->second.who(), " and ",
                     application.who());
    }
  }

  // A rank that has applied speaks again only to say that its time is up.
  void hear_from(const Visitor& guest) const {
    const int rank = guest.greeting.from;
    try {
      std::string word;
      if (!receive_up_to(guest.socket.get(), word, 1)) return;
    } catch (const ConnectionError&) {
      const std::string who = applications_.at(rank).who();
      throw Failure(Failure::Kind::peer, who + " died while the group was assembling", rank);
    }
    throw absence(concat("within the timeout of rank ", rank));
  }

  Failure absence(const std::string& when) const {
    std::vector<int> missing;
    for (int rank = 0; rank < self_.group_size; ++rank) {
      if (!applications_.contains(rank)) missing.push_back(rank);
    }
    const bool is_hidden = std::ranges::all_of(self_.member.endpoints, &Endpoint::is_loopback);
    return {Failure::Kind::timeout, concat(describe_ranks(missing), " did not arrive ", when,
                                           is_hidden ? "; rank 0 listens on loopback only" : "")};
  }

  template <class... Parts>
  static Failure mismatch(const Parts&... parts) {
    return {Failure::Kind::mismatch, concat(parts...)};
  }

  void withdraw() {
    if (std::exchange(has_withdrawn_, true)) return;
    if (claim_.is_posted()) claimants_.push_back(0);
    for (const int rank : claimants_) Claim::withdraw(place_.store, rank);
    place_.store.remove(kInvitationKey);
    if (place_.leave) place_.leave();
  }

  void turn_all_away(const Failure& failure) noexcept {
    WireWriter answer;
    failure.write(answer.put(Answer::failure));
    const Deadline deadline = Deadline::after(kLinger);
    for (const Visitor& guest : guests_) tell(guest, answer, deadline);
    try {
      if (failure.kind() != Failure::Kind::timeout) tell_latecomers(answer, deadline);
      withdraw();
    } catch (const std::exception&) {
      return;  // The first cause is the one to report.
    }
  }

  void tell_latecomers(const WireWriter& answer, Deadline deadline) {
    for (auto heard = std::ssize(guests_) + 1; heard < self_.group_size;) {
      std::vector<pollfd> events;
      if (const std::optional<Visitor> visitor = doorway_.next(token_)) {
        if (visitor->greeting.purpose != Purpose::join || !visitor->welcome(deadline)) continue;
        tell(*visitor, answer, deadline);
        ++heard;
      } else if (doorway_.watch(events); deadline.has_passed() || !wait_for(events, deadline)) {
        return;
      }
    }
  }

  static void tell(const Visitor& guest, const WireWriter& answer, Deadline deadline) {
    try {
      send_message(guest.socket.get(), answer.bytes(), deadline);
    } catch (const ConnectionError&) {
      return;  // The ranks that try to link to it will name it.
    }
  }

  const Applicant& self_;
  const MeetingPlace& place_;
  Doorway& doorway_;
  const milliseconds timeout_;
  const Deadline deadline_;
  const std::string token_ = random_hex(16);
  std::map<int, Application> applications_;
  std::vector<Visitor> guests_;
  Claim claim_;
  std::vector<int> claimants_;  // The ranks whose claims are in the store.
  bool has_withdrawn_ = false;
};

}  // namespace

Roster receive_applicants(const Applicant& self, const MeetingPlace& place, Doorway& doorway,
                          milliseconds timeout) {
  return Reception(self, place, doorway, timeout).hold();
}

}  // namespace gloo_rocm
