// Reaching a doorway. A host has several addresses, and nobody can tell beforehand which of them
// lead to it: some refuse, some stay silent, and some belong to another machine as well.
//
// So all routes connect at once. They are greeted one at a time, in order of preference, but a
// route that is slow to connect or to answer does not hold up the next for long.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "rendezvous/doorway.h"

namespace gloo_rocm {

class Visit {
 public:
  /// How long a route that is slow to connect holds up the next: where any will do, and where the
  /// user has chosen it.
  static constexpr std::chrono::milliseconds kHeadStart{5};
  static constexpr std::chrono::milliseconds kLongHeadStart{250};

  Visit(const std::vector<Endpoint>& routes, Greeting greeting,
        std::chrono::milliseconds head_start = kHeadStart);

  /// The first connection that is welcomed; a notice needs no welcome. None if the deadline comes
  /// first, and then it may be called again. Gives up once all routes have failed.
  Descriptor pursue(Deadline deadline);

  /// The same, but it gives up at the deadline too.
  Descriptor finish(Deadline deadline);

  /// Adds the events after which pursue() can go on, and says when it can anyway.
  Deadline watch(std::vector<pollfd>& events) const;

  /// Whether some route has connected, and is only waiting to be let in.
  bool is_at_a_door() const;

  /// Whether whoever is at the end of some route has said that it has another secret.
  bool has_met_another_secret() const;

  /// Whether some host has said that nobody listens there, and no route is at a door.
  bool was_refused() const;

  /// Whether somebody has hung up on the greeting.
  bool was_dropped() const;

  /// Throws ConnectionError with each route's outcome.
  [[noreturn]] void give_up() const;

 private:
  enum class Stage : std::uint8_t { connecting, connected, greeted, failed };

  struct Attempt {
    explicit Attempt(const Endpoint& to);

    template <class Action>
    void guard(Action action);
    pollfd event() const;
    void greet(const Greeting& greeting, Deadline deadline);
    bool is_welcomed();

    /// Reacts to its event. True once it has been welcomed, and has confirmed.
    bool advance(Deadline deadline);

    Endpoint route;
    Stage stage = Stage::connecting;
    Descriptor socket;
    MessageCollector answer{sizeof(Rebuff)};
    int returns = 0;
    bool has_another_secret = false;
    std::string failure;
    bool is_refused = false;
    bool is_dropped = false;
  };

  Greeting greeting_;
  std::vector<Attempt> attempts_;
  Deadline next_greeting_;
};

}  // namespace gloo_rocm
