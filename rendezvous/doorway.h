// The sockets on which a rank can be reached, and the greeting with which other ranks come in.
//
// A greeting carries the group's token, which rank 0 draws at random and leaves in the store.
// Whoever does not know it is dropped unanswered, and whoever says nothing holds nobody up.
//
// A visitor may greet by several routes. It is welcomed on each, and confirms the one that it
// takes.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "rendezvous/greeting.h"
#include "rendezvous/listening.h"
#include "support/wire.h"

namespace gloo_rocm {

struct Visitor {
  Greeting greeting;
  Descriptor socket;

  /// Lets the visitor in. False if it has gone, or has taken another route.
  bool welcome(Deadline deadline) const;
};

class Doorway {
 public:
  Doorway(const Listening& listening, int rank, int group_size);

  const std::vector<Endpoint>& endpoints() const { return listeners_.endpoints; }
  const std::vector<Endpoint>& advertised() const { return listeners_.advertised; }

  /// Also listens on a Unix socket, and returns its name.
  std::string listen_locally();

  /// The next rank that has finished its greeting with `token`. Does not wait.
  std::optional<Visitor> next(const Token& token);

  /// Adds the events after which next() may have more.
  void watch(std::vector<pollfd>& events) const;

  /// The same two while the group assembles. A rank that has the roster already may come for
  /// another purpose: it is kept for next().
  std::optional<Visitor> next_applicant(const Token& token);
  void watch_for_applicants(std::vector<pollfd>& events) const;

 private:
  struct Arrival {
    Descriptor socket;
    MessageCollector greeting;
    Deadline grace;  // Until then it does not have to make room for others.
  };

  std::optional<Visitor> next_to_greet(const Token& token);
  std::optional<Visitor> hear(Arrival& arrival, const Token& token) const;
  void keep(Arrival arrival);
  void watch_sockets(std::vector<pollfd>& events) const;

  int rank_;
  std::size_t most_arrivals_;
  Listeners listeners_;
  int local_listener_ = -1;       // One of those.
  std::deque<Arrival> arrivals_;  // Their greetings are not yet whole. Oldest first.
  std::deque<Visitor> early_;     // What next_applicant() has passed over.
};

}  // namespace gloo_rocm
