// How every other rank finds rank 0 and applies to it.

#include <algorithm>
#include <utility>

#include "rendezvous/application.h"
#include "rendezvous/branch.h"
#include "rendezvous/claim.h"
#include "rendezvous/invitation.h"
#include "rendezvous/visit.h"
#include "support/remote_error.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

constexpr milliseconds kTurn = 500ms;

// How long a rank that has met another job's rank 0 still waits for its own.
constexpr milliseconds kTimeForOwnJob = 2s;

class Candidate {
 public:
  Candidate(const Applicant& self, const MeetingPlace& place, milliseconds timeout)
      : self_(self),
        place_(place),
        timeout_(timeout),
        deadline_(Deadline::after(timeout)),
        application_(Application::of(self)),
        claim_(place.store, self) {}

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
    if (!self_.job.name().empty()) problem += concat(" for ", self_.job.describe());
    for (milliseconds pause = 1ms; !search_.has_passed(); pause = std::min(2 * pause, 200ms)) {
      claim_.check();
      const Clock::duration turn = search_.at_most(claim_.time_to_check()).remaining();
      const std::string text =
          await_invitation(place_.store, self_, std::chrono::floor<milliseconds>(turn) + 1ms);
      try {
        if (!text.empty()) {
          if (Descriptor socket = follow(text)) return socket;
        }
      } catch (const ConnectionError& error) {
        problem = concat("the invitation in ", place_.name, " leads nowhere: ", error.what());
      }
      // A wait that has taken its whole turn has made the pause already.
      if (claim_.time_to_check() > 0ms) sleep_for(pause, search_);
    }
    try {
      claim_.withdraw();
    } catch (const std::exception&) {
      // The store may be what has failed.
    }
    if (!other_job_.empty()) throw Failure(Failure::Kind::mismatch, other_job_);
    throw Failure(Failure::Kind::timeout, concat("after ", describe(timeout_), ", ", problem));
  }

  // None if the invitation is that of another job, which is alive.
  Descriptor follow(const std::string& text) {
    const Invitation invitation = Invitation::decode(text);
    const bool is_own_job = invitation.job.matches(self_.job);
    if (!is_own_job && !other_job_.empty()) return {};
    application_.has_waited_long = long_wait_.has_passed();
    host_ = invitation.host;
    greeting_ = {Token(invitation.token, self_.secret), Purpose::join, self_.rank, 0,
                 application_.encode()};
    Visit visit(routes_to(host_, self_.member), greeting_);
    // It takes both to know: the invitation may be a dead job's, and anyone can send a rebuff.
    const bool is_foreign = !seal_of_invitations(self_.secret).has_closed(text);
    const auto is_turned_away = [&] { return is_foreign && visit.has_met_another_secret(); };
    try {
      // A stale invitation may point at a host that no longer answers, so keep an eye on the store.
      do {
        if (Descriptor socket = visit.pursue(Deadline::after(kTurn))) {
          if (is_own_job) return socket;
          note_other_job(invitation);
          return {};
        }
        claim_.check();
      } while (!deadline_.has_passed() && !is_turned_away() && !is_replaced(text));
      visit.give_up();
    } catch (const ConnectionError& error) {
      if (is_turned_away()) leave_for_another_secret();
      throw ConnectionError(concat(describe(0, host_), " cannot be reached from ",
                                   describe(self_.rank, self_.member), ": ", error.what()));
    }
  }

  void note_other_job(const Invitation& invitation) {
    other_job_ = describe_other_job(concat(describe(0, invitation.host), " in ", place_.name),
                                    invitation.job, describe(self_.rank, self_.member), self_.job);
    search_ = deadline_.at_most(kTimeForOwnJob);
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
    const std::string found = await_invitation(place_.store, self_, 1ms);
    return !found.empty() && found != invitation;
  }

  const Applicant& self_;
  const MeetingPlace& place_;
  const milliseconds timeout_;
  const Deadline deadline_;
  Deadline search_ = deadline_;  // The end of the search for this job's rank 0.
  std::string other_job_;        // Why another job's rank 0 has turned this rank away, if one has.
  const Deadline long_wait_ = Deadline::after(kLongWait);
  Application application_;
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
