// Every other rank's side of assembling a group.

#include <algorithm>

#include "rendezvous/application.h"
#include "rendezvous/claim.h"
#include "rendezvous/failure.h"
#include "rendezvous/visit.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

constexpr std::size_t kLongestAnswer = 256 << 20;

// How long a rank that has run out of time waits for rank 0 to say who is missing.
constexpr milliseconds kLastWord = 1s;

constexpr milliseconds kTurn = 500ms;

class Candidate {
 public:
  Candidate(const Applicant& self, const MeetingPlace& place, milliseconds timeout)
      : self_(self),
        place_(place),
        timeout_(timeout),
        deadline_(Deadline::after(timeout)),
        claim_(place.store, self.rank, self.member) {}

  Roster apply() {
    const Descriptor socket = reach_rank_0();
    try {
      pollfd event{socket.get(), POLLIN, 0};
      const bool is_in_time = wait_for({&event, 1}, deadline_);
      const Deadline last = Deadline::after(is_in_time ? timeout_ : kLastWord);
      if (!is_in_time) send_all(socket.get(), "!", last);
      WireReader answer = receive_message(socket.get(), kLongestAnswer, last);
      if (answer.get<Answer>() != Answer::roster) throw Failure::read(answer, 0);
      Roster roster{invitation_.token, {}};
      while (std::ssize(roster.members) < self_.group_size) {
        roster.members.push_back(read_member(answer));
      }
      return roster;
    } catch (const ConnectionError& error) {
      const auto kind = deadline_.has_passed() ? Failure::Kind::timeout : Failure::Kind::peer;
      throw Failure(kind,
                    concat(describe(0, invitation_.host),
                           " was lost while the group was assembling: ", error.what()),
                    0);
    }
  }

 private:
  Descriptor reach_rank_0() {
    std::string problem = "rank 0 has not arrived at " + place_.name;
    for (milliseconds pause = 1ms; !deadline_.has_passed(); pause = std::min(2 * pause, 200ms)) {
      claim_.check();
      const Clock::duration turn = deadline_.at_most(claim_.time_to_check()).remaining();
      if (!place_.store.wait(kInvitationKey, std::chrono::floor<milliseconds>(turn) + 1ms))
        continue;
      try {
        if (const std::string text = place_.store.get(kInvitationKey); !text.empty()) {
          return follow(text);
        }
      } catch (const ConnectionError& error) {
        problem = concat("the invitation in ", place_.name, " leads nowhere: ", error.what());
      }
      sleep_for(pause, deadline_);
    }
    throw Failure(Failure::Kind::timeout, concat("after ", describe(timeout_), ", ", problem));
  }

  Descriptor follow(const std::string& text) {
    invitation_ = Invitation::decode(text);
    Application application = Application::of(self_);
    application.has_claimed = claim_.is_posted();
    const Greeting greeting{invitation_.token, Purpose::join, self_.rank, 0, application.encode()};
    try {
      Visit visit(routes_to(invitation_.host, self_.member), greeting);
      // A stale invitation may point at a host that no longer answers, so keep an eye on the store.
      do {
        if (Descriptor socket = visit.pursue(Deadline::after(kTurn))) return socket;
        if (!application.has_claimed) break;  // The next application must mention the claim.
        claim_.check();
      } while (!deadline_.has_passed() && place_.store.wait(kInvitationKey, 1ms) &&
               place_.store.get(kInvitationKey) == text);
      visit.give_up();
    } catch (const ConnectionError& error) {
      throw ConnectionError(concat(describe(0, invitation_.host), " cannot be reached from ",
                                   describe(self_.rank, self_.member), ": ", error.what()));
    }
  }

  const Applicant& self_;
  const MeetingPlace& place_;
  const milliseconds timeout_;
  const Deadline deadline_;
  Claim claim_;
  Invitation invitation_;
};

}  // namespace

Roster apply_to_rank_0(const Applicant& self, const MeetingPlace& place, Doorway& /*doorway*/,
                       milliseconds timeout) {
  return Candidate(self, place, timeout).apply();
}

}  // namespace gloo_rocm
