// The sockets on which a rank can be reached, and the greeting with which other ranks come in.
//
// A greeting carries the group's token, which rank 0 draws at random and leaves in the store.
// Whoever does not know it is dropped unanswered, and whoever says nothing holds nobody up.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "support/wire.h"

namespace gloo_rocm {

/// Changes whenever anything that ranks send to each other does.
inline constexpr std::uint32_t kProtocolVersion = 1;

enum class Purpose : std::uint8_t {
  join,    ///< Tells rank 0 about a rank.
  link,    ///< Becomes the link between two ranks.
  notice,  ///< Passes on a failure.
};

struct Greeting {
  std::string token;
  Purpose purpose = Purpose::join;
  std::int32_t from = 0;
  std::int32_t to = 0;
  std::string body;
};

/// A connection between two ranks, with the descriptor that the other end attached, if any.
struct Connection {
  Descriptor socket;
  Descriptor attachment;
};

struct Visitor {
  Greeting greeting;
  Connection connection;

  /// Lets the visitor's visit() return. Throws ConnectionError if it has gone.
  void welcome(Deadline deadline, int attachment = -1) const;
};

class Doorway {
 public:
  /// Listens on a free port of each of `addresses`, or of all addresses if there are none.
  Doorway(const std::vector<Endpoint>& addresses, int rank, int group_size);

  const std::vector<Endpoint>& endpoints() const { return endpoints_; }

  /// Also listens on a Unix socket, and returns its name.
  std::string listen_locally();

  /// The next rank that has finished its greeting with `token`. Does not wait.
  std::optional<Visitor> next(const std::string& token);

  /// Adds the events after which next() may have more.
  void watch(std::vector<pollfd>& events) const;

 private:
  struct Arrival {
    Connection connection;
    MessageCollector greeting;
  };

  std::optional<Visitor> hear(Arrival arrival, const std::string& token);

  int rank_;
  std::size_t most_arrivals_;
  std::vector<Descriptor> listeners_;
  std::vector<Endpoint> endpoints_;
  std::deque<Arrival> arrivals_;  // Oldest first.
};

/// Connects to the first of `routes` that answers, greets, and waits to be welcomed; a notice
/// needs no welcome. Throws ConnectionError with each route's outcome.
Connection visit(const std::vector<Endpoint>& routes, const Greeting& greeting, Deadline deadline,
                 int attachment = -1);

}  // namespace gloo_rocm
