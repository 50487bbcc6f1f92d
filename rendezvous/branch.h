// An applicant's wait for the roster, from the moment that rank 0 has let it in.
//
// The waiting ranks form a tree under rank 0. Each holds the connections of those that rank 0 has
// referred to it, passes their reports up, and passes the answer down.
#pragma once

#include <chrono>

#include "rendezvous/application.h"
#include "rendezvous/lobby.h"

namespace gloo_rocm {

class Branch {
 public:
  /// `socket` leads to rank 0, which is `host` and has welcomed `greeting`. `deadline` is when
  /// `timeout` ends.
  Branch(const Applicant& self, const Member& host, Greeting greeting, Descriptor socket,
         Doorway& doorway, std::chrono::milliseconds timeout, Deadline deadline);

  /// Throws Failure if there will be none.
  Roster await_roster();

 private:
  WireReader await_answer();
  WireReader receive_answer(std::chrono::milliseconds timeout) const;
  void follow(const Referral& referral);
  Descriptor reach(const Member& parent, const Greeting& greeting) const;
  void report(const Report& report) const;
  Failure loss_of_parent(const ConnectionError& error) const;

  const Applicant& self_;
  std::chrono::milliseconds timeout_;
  Deadline deadline_;
  Referral parent_;
  Greeting greeting_;  // To the parent.
  Descriptor socket_;  // Likewise.
  Lobby lobby_;
};

}  // namespace gloo_rocm
