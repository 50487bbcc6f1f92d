#include "rendezvous/roster.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "rendezvous/failure.h"
#include "support/host.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

constexpr const char* kInvitationKey = "gloo_rocm.invitation";
constexpr std::size_t kLongestAnswer = 256 << 20;

// How long a rank that has run out of time waits for rank 0 to say who is missing.
constexpr milliseconds kLastWord = 1s;

enum class Answer : std::uint8_t { roster, failure };

struct Application {
  Applicant applicant;
  std::vector<int> cores;
  int core_quota = 0;

  static Application of(const Applicant& self) {
    return {self, usable_cores(), gloo_rocm::core_quota()};
  }

  std::string encode() const {
    WireWriter writer;
    writer.put(applicant.group_size).put(applicant.terms).put(core_quota);
    write_member(writer, applicant.member);
    writer.put(static_cast<std::uint32_t>(cores.size()));
    for (const int core : cores) writer.put(static_cast<std::uint16_t>(core));
    return writer.bytes();
  }

  static Application decode(const Greeting& greeting) {
    WireReader reader(greeting.body);
    Application result;
    result.applicant.rank = greeting.from;
    result.applicant.group_size = reader.get<int>();
    result.applicant.terms = reader.get_string();
    result.core_quota = reader.get<int>();
    result.applicant.member = read_member(reader);
    for (auto left = reader.get<std::uint32_t>(); left > 0; --left) {
      result.cores.push_back(reader.get<std::uint16_t>());
    }
    return result;
  }

  std::string who() const { return describe(applicant.rank, applicant.member); }
};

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

// Rank 0's side.
class Reception {
 public:
  Reception(const Applicant& self, Doorway& doorway, milliseconds timeout)
      : self_(self), doorway_(doorway), timeout_(timeout), deadline_(Deadline::after(timeout)) {
    applications_.emplace(0, Application::of(self));
  }

  Roster hold(const MeetingPlace& place) {
    WireWriter invitation;
    write_member(invitation.put(kProtocolVersion).put(token_), self_.member);
    place.store.set(kInvitationKey, invitation.bytes());
    try {
      while (std::ssize(applications_) < self_.group_size) admit_next();
    } catch (const Failure& failure) {
      turn_all_away(place, failure);
      throw;
    } catch (const Error& error) {
      const std::string cause = concat(applications_.at(0).who(), " failed: ", error.what());
      turn_all_away(place, Failure(Failure::Kind::peer, cause, 0));
      throw;
    }
    Roster roster{token_, mark_crowded_hosts(applications_)};
    WireWriter answer;
    answer.put(Answer::roster);
    for (const Member& member : roster.members) write_member(answer, member);
    close(place, answer, Deadline::after(timeout_));
    return roster;
  }

 private:
  void admit_next() {
    if (std::optional<Visitor> visitor = doorway_.next(token_)) {
      if (visitor->greeting.purpose == Purpose::join) admit(std::move(*visitor));
      return;
    }
    std::vector<pollfd> events;
    for (const Visitor& guest : guests_)
      events.push_back({guest.connection.socket.get(), POLLIN, 0});
    doorway_.watch(events);
    if (deadline_.has_passed() || !wait_for(events, deadline_)) {
      throw absence(concat("within ", describe(timeout_)));
    }
    for (std::size_t i = 0; i < guests_.size(); ++i) {
      if (events[i].revents != 0) hear_from(guests_[i]);
    }
  }

  void admit(Visitor visitor) {
    Application application;
    try {
      application = Application::decode(visitor.greeting);
      visitor.welcome(deadline_);
    } catch (const ConnectionError&) {
      return;  // If it is still there, it applies again.
    }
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
      if (!receive_up_to(guest.connection.socket.get(), word, 1)) return;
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
    return {Failure::Kind::timeout, concat(describe_ranks(missing), " did not arrive ", when)};
  }

  template <class... Parts>
  static Failure mismatch(const Parts&... parts) {
    return {Failure::Kind::mismatch, concat(parts...)};
  }

  void turn_all_away(const MeetingPlace& place, const Failure& failure) {
    WireWriter answer;
    failure.write(answer.put(Answer::failure));
    close(place, answer, Deadline::after(kLastWord));
  }

  void close(const MeetingPlace& place, const WireWriter& answer, Deadline deadline) {
    place.store.remove(kInvitationKey);
    if (place.leave) place.leave();
    for (const Visitor& guest : guests_) {
      try {
        send_message(guest.connection.socket.get(), answer.bytes(), deadline);
      } catch (const ConnectionError&) {
        continue;  // The ranks that try to link to it will name it.
      }
    }
  }

  const Applicant& self_;
  Doorway& doorway_;
  const milliseconds timeout_;
  const Deadline deadline_;
  const std::string token_ = random_hex(16);
  std::map<int, Application> applications_;
  std::vector<Visitor> guests_;
};

// Every other rank's side.
class Candidate {
 public:
  Candidate(const Applicant& self, milliseconds timeout)
      : self_(self), timeout_(timeout), deadline_(Deadline::after(timeout)) {}

  Roster apply(const MeetingPlace& place) {
    const Descriptor socket = reach_rank_0(place);
    try {
      pollfd event{socket.get(), POLLIN, 0};
      const bool is_in_time = wait_for({&event, 1}, deadline_);
      const Deadline last = Deadline::after(is_in_time ? timeout_ : kLastWord);
      if (!is_in_time) send_all(socket.get(), "!", last);
      WireReader answer = receive_message(socket.get(), kLongestAnswer, last);
      if (answer.get<Answer>() != Answer::roster) throw Failure::read(answer, 0);
      Roster roster{token_, {}};
      while (std::ssize(roster.members) < self_.group_size) {
        roster.members.push_back(read_member(answer));
      }
      return roster;
    } catch (const ConnectionError& error) {
      const auto kind = deadline_.has_passed() ? Failure::Kind::timeout : Failure::Kind::peer;
      throw Failure(
          kind,
          concat(describe(0, host_), " was lost while the group was assembling: ", error.what()),
          0);
    }
  }

 private:
  Descriptor reach_rank_0(const MeetingPlace& place) {
    std::string problem = "has not arrived at " + place.name;
    // A stale invitation may point at a host that no longer answers, so no try gets all the time.
    milliseconds patience = 2s;
    for (milliseconds pause = 1ms; !deadline_.has_passed(); pause = std::min(2 * pause, 200ms)) {
      const auto left = std::chrono::ceil<milliseconds>(deadline_.remaining());
      if (!place.store.wait(kInvitationKey, left)) break;
      const Deadline limit = deadline_.at_most(patience);
      try {
        const std::string invitation = place.store.get(kInvitationKey);
        if (!invitation.empty()) return follow(WireReader(invitation), limit);
      } catch (const ConnectionError& error) {
        problem =
            concat("cannot be reached by the invitation in ", place.name, " (", error.what(), ")");
      }
      if (limit.has_passed()) patience = std::min<milliseconds>(2 * patience, 1min);
      sleep_for(pause, deadline_);
    }
    throw Failure(Failure::Kind::timeout,
                  concat("after ", describe(timeout_), ", rank 0 ", problem));
  }

  Descriptor follow(WireReader invitation, Deadline limit) {
    if (const auto version = invitation.get<std::uint32_t>(); version != kProtocolVersion) {
      throw ConnectionError(
          concat("its protocol version is ", version, ", not ", kProtocolVersion));
    }
    token_ = invitation.get_string();
    host_ = read_member(invitation);
    const Greeting greeting{token_, Purpose::join, self_.rank, 0, application_};
    return visit(routes_to(host_, self_.member), greeting, limit).socket;
  }

  const Applicant& self_;
  const milliseconds timeout_;
  const Deadline deadline_;
  const std::string application_ = Application::of(self_).encode();
  std::string token_;
  Member host_;
};

}  // namespace

Roster assemble(const Applicant& self, const MeetingPlace& place, Doorway& doorway,
                milliseconds timeout) {
  return self.rank == 0 ? Reception(self, doorway, timeout).hold(place)
                        : Candidate(self, timeout).apply(place);
}

}  // namespace gloo_rocm
