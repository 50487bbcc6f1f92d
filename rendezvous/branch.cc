#include "rendezvous/branch.h"

#include <algorithm>
#include <utility>

#include "rendezvous/visit.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

constexpr std::size_t kLongestAnswer = 256 << 20;

// How long a rank that has run out of time waits for rank 0 to say who is missing.
constexpr milliseconds kLastWord = 1s;

// How long a new parent may take to let a rank in, and how often that looks back at rank 0.
constexpr Clock::duration kTimeToMove = 3s;
constexpr milliseconds kGlance = 50ms;

bool has_spoken(const Descriptor& socket) {
  pollfd event{socket.get(), POLLIN, 0};
  return wait_for({&event, 1}, Deadline::after(0ms));
}

}  // namespace

Branch::Branch(const Applicant& self, const Member& host, Greeting greeting, Descriptor socket,
               Doorway& doorway, milliseconds timeout, Deadline deadline)
    : self_(self),
      timeout_(timeout),
      deadline_(deadline),
      parent_{0, host},
      greeting_(std::move(greeting)),
      socket_(std::move(socket)),
      lobby_(doorway, greeting_.token) {}

Roster Branch::await_roster() {
  const auto turn_all_away = [this](const Failure& failure) {
    lobby_.answer_all(encode_refusal(failure, self_.rank), Deadline::after(kLastWord));
  };
  try {
    while (true) {
      WireReader answer = await_answer();
      const auto kind = answer.get<Answer>();
      if (kind == Answer::referral) {
        follow(Referral::read(answer));
        continue;
      }
      const bool is_roster = kind == Answer::roster;
      lobby_.answer_all(answer.bytes(), Deadline::after(is_roster ? timeout_ : kLastWord));
      if (!is_roster) throw read_refusal(answer);
      return {greeting_.token, read_roster(answer, self_.group_size)};
    }
  } catch (const Failure&) {
    throw;
  } catch (const ConnectionError& error) {
    turn_all_away(loss_of_parent(error));
    throw loss_of_parent(error);
  } catch (const std::exception& error) {
    const Report own{Report::Kind::failed, self_.rank, error.what()};
    report(own);
    turn_all_away(own.as_failure(self_.member));
    throw;
  }
}

WireReader Branch::await_answer() {
  const Lobby::Listener pass_up = [this](Guest& /*guest*/, const Report& news) {
    if (news.kind != Report::Kind::arrived) report(news);
  };
  do {
    if (lobby_.attend(deadline_, pass_up, socket_.get())) {
      return receive_answer(timeout_);
    }
  } while (!deadline_.has_passed());
  report({Report::Kind::out_of_time, self_.rank});
  return receive_answer(kLastWord);
}

WireReader Branch::receive_answer(milliseconds timeout) const {
  return open_reply(greeting_,
                    receive_message(socket_.get(), kLongestAnswer, Deadline::after(timeout)));
}

// The connection to rank 0 lasts until there is another, so this rank's death is always noticed.
void Branch::follow(const Referral& referral) {
  Greeting greeting{greeting_.token, Purpose::join, self_.rank, referral.rank, {}};
  Descriptor socket = reach(referral.member, greeting);
  report({socket ? Report::Kind::moved : Report::Kind::stays, self_.rank});
  if (!socket) return;
  parent_ = referral;
  greeting_ = std::move(greeting);
  socket_ = std::move(socket);
}

// None if that rank is dead, stopped or out of reach, or if rank 0 has given up meanwhile.
Descriptor Branch::reach(const Member& parent, const Greeting& greeting) const {
  const Deadline end = deadline_.at_most(std::min(kTimeToMove, deadline_.remaining() / 2));
  try {
    Visit visit(routes_to(parent, self_.member), greeting);
    do {
      if (Descriptor socket = visit.pursue(end.at_most(kGlance))) return socket;
    } while (!end.has_passed() && !has_spoken(socket_));
    return {};
  } catch (const ConnectionError&) {
    return {};
  }
}

void Branch::report(const Report& report) const {
  try {
    send_message(socket_.get(), seal_sequel(greeting_, report.encode()),
                 Deadline::after(kLastWord));
  } catch (const ConnectionError&) {
    return;  // The parent may have left an answer. Reading shows that, or its loss.
  }
}

Failure Branch::loss_of_parent(const ConnectionError& error) const {
  const bool is_late = deadline_.has_passed();
  if (parent_.rank != 0 && !is_late) {
    return Report{Report::Kind::died, parent_.rank}.as_failure(parent_.member);
  }
  return {is_late ? Failure::Kind::timeout : Failure::Kind::peer,
          concat(describe(parent_.rank, parent_.member),
                 " was lost while the group was assembling: ", error.what()),
          parent_.rank};
}

}  // namespace gloo_rocm
