// The sockets on which a rank can be reached, and the greeting with which other ranks come in.
//
// A greeting carries the group's token, which rank 0 draws at random and leaves in the store, and
// is sealed with the job's key. Whoever lacks either is dropped, and whoever says nothing holds
// nobody up.
//
// A visitor may greet by several routes. It is welcomed on each, and confirms the one that it
// takes.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "rendezvous/greeting.h"
#include "rendezvous/listening.h"
#include "rendezvous/porch.h"

namespace gloo_rocm {

struct Visitor {
  Greeting greeting;
  Descriptor socket;
};

class Doorway {
 public:
  Doorway(const Listening& listening, int rank, int group_size);

  const std::vector<Endpoint>& endpoints() const { return listeners_.endpoints; }
  const std::vector<Endpoint>& advertised() const { return listeners_.advertised; }

  /// Also listens on a Unix socket, and returns its name.
  std::string listen_locally();

  /// The next rank that has finished its greeting with `token`. Does not wait. Throws Error if
  /// there is one, but no descriptor for it. No stranger can cause that.
  std::optional<Visitor> next(const Token& token);

  /// Adds the events after which next() may have more.
  void watch(std::vector<pollfd>& events) const;

  /// The same two while the group assembles. A rank that has the roster already may come for
  /// another purpose: it is kept for next().
  std::optional<Visitor> next_applicant(const Token& token);
  void watch_for_applicants(std::vector<pollfd>& events) const;

  /// The ranks that applicants with the right token, but another secret, have claimed to be.
  const std::set<int>& turned_away() const { return turned_away_; }

 private:
  std::optional<Visitor> next_to_greet(const Token& token, bool is_assembling);

  int rank_;
  int group_size_;
  Listeners listeners_;
  Porch porch_;
  std::set<int> turned_away_;
  std::deque<Visitor> early_;  // What next_applicant() has passed over.
};

}  // namespace gloo_rocm
