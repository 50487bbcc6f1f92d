// How every other rank finds rank 0 and applies to it.

#include <algorithm>
#include <utility>

#include "rendezvous/application.h"
#include "rendezvous/branch.h"
#include "rendezvous/claim.h"
#include "rendezvous/failure.h"
#include "rendezvous/visit.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

constexpr milliseconds kTurn = 500ms;

class Candidate {
 public:
  Candidate(const Applicant& self, const MeetingPlace& place, milliseconds timeout)
      : self_(self),
        place_(place),
        timeout_(timeout),
        deadline_(Deadline::after(timeout)),
        application_(Application::of(self).encode()),
        claim_(place.store, self.rank, self.member, self.secret) {}

  Roster apply(Doorway& doorway) {
    Descriptor socket = reach_rank_0();
    // From here on, rank 0 notices a second rank with this number.
    claim_.withdraw();
    if (place_.leave) place_.leave();
    return Branch(self_, host_, greeting_, std::move(socket), doorway, timeout_, deadline_)
        .await_roster();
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
    try {
      claim_.withdraw();
    } catch (const std::exception&) {
      // The store may be what has failed.
    }
    throw Failure(Failure::Kind::timeout, concat("after ", describe(timeout_), ", ", problem));
  }

  Descriptor follow(const std::string& text) {
    const Invitation invitation = Invitation::decode(text);
    host_ = invitation.host;
    greeting_ = {Token(invitation.token, self_.secret), Purpose::join, self_.rank, 0, application_};
    Visit visit(routes_to(host_, self_.member), greeting_);
    // It takes both to know: the invitation may be a dead job's, and anyone can send a rebuff.
    const bool is_foreign = !seal_of_invitations(self_.secret).has_closed(text);
    const auto is_turned_away = [&] { return is_foreign && visit.has_met_another_secret(); };
    try {
      // A stale invitation may point at a host that no longer answers, so keep an eye on the store.
      do {
        if (Descriptor socket = visit.pursue(Deadline::after(kTurn))) return socket;
        claim_.check();
      } while (!deadline_.has_passed() && !is_turned_away() && !is_replaced(text));
      visit.give_up();
    } catch (const ConnectionError& error) {
      if (is_turned_away()) leave_for_another_secret();
      throw ConnectionError(concat(describe(0, host_), " cannot be reached from ",
                                   describe(self_.rank, self_.member), ": ", error.what()));
    }
  }

  [[noreturn]] void leave_for_another_secret() {
    claim_.withdraw();
    throw Failure(
        Failure::Kind::mismatch,
        concat(describe(0, host_), " and ", describe(self_.rank, self_.member),
               " have different secrets, or only one has a secret. Give all ranks the same "
               "GLOO_ROCM_SECRET, and each job a store of its own"));
  }

  // A store that is merely slow to answer must not cost this rank its place in rank 0's queue.
  bool is_replaced(const std::string& invitation) const {
    const std::string found = peek(place_.store, kInvitationKey);
    return !found.empty() && found != invitation;
  }

  const Applicant& self_;
  const MeetingPlace& place_;
  const milliseconds timeout_;
  const Deadline deadline_;
  const std::string application_;
  Claim claim_;
  Member host_;
  Greeting greeting_;
};

}  // namespace

Roster apply_to_rank_0(const Applicant& self, const MeetingPlace& place, Doorway& doorway,
                       milliseconds timeout) {
  return Candidate(self, place, timeout).apply(doorway);
}

}  // namespace gloo_rocm
