// Connects to a listener, and plays the client's part of the handshake.
//
// A host has several addresses, and nobody can tell beforehand which of them lead to it: some
// refuse, some stay silent, and some also belong to another machine. So all routes connect at once,
// as in "happy eyeballs". They get the Hello one at a time, in order of preference, but a route
// that is slow to connect or to answer does not hold up the next for long.
#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "control/connection.h"
#include "control/event_loop.h"
#include "control/handshake.h"

namespace gloo_rocm {

class Connector final : public Handler {
 public:
  struct Target {
    std::vector<Endpoint> routes;
    Token token;
    Hello hello;
    std::string request{};          ///< The body of the confirmation.
    std::size_t longest_reply = 0;  ///< Above 0, the connector also waits for a reply.
    Deadline deadline = Deadline::never();

    /// When to give up if no route has connected yet.
    Deadline connect_deadline = Deadline::never();

    /// How long a route that is slow to connect holds up the next.
    std::chrono::milliseconds head_start{5};
  };

  /// Starts to connect. Throws Error if this process lacks a descriptor. `on_done` may destroy the
  /// connector.
  Connector(EventLoop& loop, Target target, std::function<void()> on_done = {});

  bool is_done() const { return is_done_; }

  /// Blocks another thread until the connector is done.
  void finish(EventLoop::Lock& lock);

  /// Throws ConnectionError, with each route's outcome, unless the connector has succeeded. Throws
  /// Error if this process has run out of descriptors or memory.
  Connection take();
  WireReader take_reply();

  /// The route through which a server has accepted the Hello.
  const std::optional<Endpoint>& accepted_route() const { return accepted_route_; }

  /// Whether some host has said that nobody listens there, and no route is connected.
  bool was_refused() const;

  /// Whether some server has closed the connection after the Hello.
  bool was_dropped() const;

  /// Whether some server has closed the connection instead of answering the Hello, as it does if
  /// its process has no such rank, and no route is connected.
  bool was_turned_away() const;

  /// Whether the connector has given up on a route that had not connected yet.
  bool has_silent_route() const;

  /// The reply of a server that has rejected the Hello, or has failed to prove the token.
  const std::optional<HelloReply>& rejection() const { return rejection_; }

 private:
  struct Attempt {
    enum class Stage : std::uint8_t {
      connecting,
      pausing,
      connected,
      hello_sent,
      confirmed,
      failed
    };

    Endpoint route;
    Stage stage = Stage::connecting;
    Connection connection{};
    int retries = 0;
    Deadline end_of_pause = Deadline::never();
    std::string error{};
    bool is_refused = false;
    bool is_dropped = false;
    bool is_turned_away = false;
  };

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;
  bool step();
  static void guard(Attempt& attempt, const std::function<void()>& action);
  bool has_succeeded(Attempt& attempt);
  void read_hello_reply(Attempt& attempt);
  void allow_time_to_answer();
  bool is_any_connected() const;

  Target target_;
  std::function<void()> on_done_;
  std::vector<Attempt> attempts_;
  Deadline next_hello_;
  std::optional<HelloReply> rejection_;
  std::optional<Endpoint> accepted_route_;

  bool is_done_ = false;
  Connection connection_;
  std::optional<WireReader> reply_;
  std::exception_ptr own_error_;
};

}  // namespace gloo_rocm
