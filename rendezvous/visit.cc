// Reaching a doorway. A host has several addresses, and nobody can tell beforehand which of them
// lead to it: some refuse, some stay silent, and some belong to another machine as well.
//
// So all routes connect at once. They are greeted one at a time, in order of preference, but a
// route that is slow to connect or to answer does not hold up the next for long.

#include <algorithm>
#include <utility>

#include "rendezvous/doorway.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

constexpr auto kHeadStart = 5ms;
constexpr auto kTimeToAnswer = 250ms;

struct Attempt {
  enum class Stage : std::uint8_t { connecting, connected, greeted, failed };

  explicit Attempt(const Endpoint& to) : route(to) {
    guard([&] { socket = start_connecting(route); });
  }

  template <class Action>
  void guard(Action action) {
    try {
      action();
    } catch (const ConnectionError& error) {
      socket = {};
      failure = stage == Stage::greeted ? concat("connected, but not let in: ", error.what())
                                        : error.what();
      stage = Stage::failed;
    }
  }

  pollfd event() const {
    if (stage == Stage::connecting) return {socket.get(), POLLOUT, 0};
    return {stage == Stage::greeted ? socket.get() : -1, POLLIN, 0};
  }

  std::string outcome() const {
    return concat(route.text(), ": ",
                  stage == Stage::failed       ? failure
                  : stage == Stage::connecting ? "no answer in time"
                                               : "connected, but never let in");
  }

  Endpoint route;
  Stage stage = Stage::connecting;
  Descriptor socket;
  MessageCollector welcome{0};
  std::string failure;
};

using Stage = Attempt::Stage;

// Reacts to the attempt's event. True once it has been welcomed, and has confirmed.
bool advance(Attempt& attempt, Deadline deadline) {
  bool is_in = false;
  attempt.guard([&] {
    const int socket = attempt.socket.get();
    if (attempt.stage == Stage::connecting) {
      finish_connecting(socket, attempt.route);
      attempt.stage = Stage::connected;
    } else if (attempt.welcome.collect(socket)) {
      send_message(socket, "", deadline);
      is_in = true;
    }
  });
  return is_in;
}

}  // namespace

Descriptor visit(const std::vector<Endpoint>& routes, const Greeting& greeting, Deadline deadline) {
  std::vector<Attempt> attempts(routes.begin(), routes.end());
  const auto is_alive = [](const Attempt& attempt) { return attempt.stage != Stage::failed; };
  Deadline next_greeting = Deadline::after(kHeadStart);
  while (std::ranges::any_of(attempts, is_alive)) {
    const auto ready = std::ranges::find(attempts, Stage::connected, &Attempt::stage);
    const bool is_any_ready = ready != attempts.end();
    if (is_any_ready &&
        (next_greeting.has_passed() || std::none_of(attempts.begin(), ready, is_alive))) {
      ready->stage = Stage::greeted;
      ready->guard([&] { send_message(ready->socket.get(), greeting.encode(), deadline); });
      if (!is_alive(*ready)) continue;
      if (greeting.purpose == Purpose::notice) return std::move(ready->socket);
      next_greeting = Deadline::after(kTimeToAnswer);
      continue;
    }

    std::vector<pollfd> events;
    for (const Attempt& attempt : attempts) events.push_back(attempt.event());
    const Deadline pause = is_any_ready ? deadline.at_most(next_greeting.remaining()) : deadline;
    if (!wait_for(events, pause) && deadline.has_passed()) break;
    for (std::size_t i = 0; i < attempts.size(); ++i) {
      if (events[i].revents != 0 && advance(attempts[i], deadline)) {
        return std::move(attempts[i].socket);
      }
    }
  }
  throw ConnectionError(join(attempts, "; ", [](const Attempt& one) { return one.outcome(); }));
}

}  // namespace gloo_rocm
