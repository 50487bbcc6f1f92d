#include "rendezvous/visit.h"

#include <algorithm>
#include <utility>

#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeToAnswer = 250ms;

// How often a route is tried again after its doorway has run out of room.
constexpr int kMostReturns = 100;

}  // namespace

// A ConnectionError ends this attempt and no other.
template <class Action>
void Visit::Attempt::guard(Action action) {
  try {
    action();
  } catch (const ConnectionError& error) {
    socket = {};
    failure = concat(stage == Stage::greeted ? "connected, but not let in: " : "", error.what());
    is_refused = failure == describe_errno(ECONNREFUSED);
    is_dropped = stage == Stage::greeted;
    stage = Stage::failed;
  }
}

Visit::Attempt::Attempt(const Endpoint& to) : route(to) {
  guard([&] { socket = start_connecting(route); });
}

pollfd Visit::Attempt::event() const {
  if (stage == Stage::connecting) return {socket.get(), POLLOUT, 0};
  return {stage == Stage::greeted ? socket.get() : -1, POLLIN, 0};
}

void Visit::Attempt::greet(const Greeting& greeting, Deadline deadline) {
  stage = Stage::greeted;
  guard([&] {
    try {
      send_message(socket.get(), greeting.encode(), deadline);
    } catch (const ConnectionError&) {
      // A doorway that has hung up may have said why.
      if (is_welcomed() || stage == Stage::greeted) throw;
    }
  });
}

// Connects again if there was no room.
bool Visit::Attempt::is_welcomed() {
  if (!answer.collect(socket.get())) return false;
  WireReader message = answer.take();
  if (message.bytes().empty()) return true;
  has_another_secret = message.get<Rebuff>() == Rebuff::different_secrets;
  if (has_another_secret) throw ConnectionError("it has another secret");
  if (++returns > kMostReturns) throw ConnectionError("it has no room");
  stage = Stage::connecting;
  socket = {};
  socket = start_connecting(route);
  return false;
}

bool Visit::Attempt::advance(Deadline deadline) {
  bool is_in = false;
  guard([&] {
    if (stage == Stage::connecting) {
      finish_connecting(socket.get(), route);
      stage = Stage::connected;
    } else if (is_welcomed()) {
      send_message(socket.get(), "", deadline);
      is_in = true;
    }
  });
  return is_in;
}

Visit::Visit(const std::vector<Endpoint>& routes, Greeting greeting,
             std::chrono::milliseconds head_start)
    : greeting_(std::move(greeting)),
      attempts_(routes.begin(), routes.end()),
      next_greeting_(Deadline::after(head_start)) {}

Descriptor Visit::pursue(Deadline deadline) {
  const auto is_alive = [](const Attempt& attempt) { return attempt.stage != Stage::failed; };
  while (std::ranges::any_of(attempts_, is_alive)) {
    const auto ready = std::ranges::find(attempts_, Stage::connected, &Attempt::stage);
    if (ready != attempts_.end() &&
        (next_greeting_.has_passed() || std::none_of(attempts_.begin(), ready, is_alive))) {
      ready->greet(greeting_, deadline);
      if (ready->stage != Stage::greeted) continue;
      if (greeting_.purpose == Purpose::notice) return std::move(ready->socket);
      next_greeting_ = Deadline::after(kTimeToAnswer);
      continue;
    }

    std::vector<pollfd> events;
    const Deadline pause = std::min(watch(events), deadline);
    if (!wait_for(events, pause) && deadline.has_passed()) return {};
    for (std::size_t i = 0; i < attempts_.size(); ++i) {
      Attempt& attempt = attempts_[i];
      if (events[i].revents != 0 && attempt.advance(deadline)) return std::move(attempt.socket);
    }
  }
  give_up();
}

Deadline Visit::watch(std::vector<pollfd>& events) const {
  for (const Attempt& attempt : attempts_) events.push_back(attempt.event());
  const bool is_any_ready = std::ranges::count(attempts_, Stage::connected, &Attempt::stage) > 0;
  return is_any_ready ? next_greeting_ : Deadline::never();
}

Descriptor Visit::finish(Deadline deadline) {
  Descriptor socket = pursue(deadline);
  if (!socket) give_up();
  return socket;
}

bool Visit::is_at_a_door() const {
  return std::ranges::any_of(attempts_, [](const Attempt& attempt) {
    return attempt.stage == Stage::connected || attempt.stage == Stage::greeted;
  });
}

bool Visit::has_met_another_secret() const {
  return std::ranges::any_of(attempts_, &Attempt::has_another_secret);
}

bool Visit::was_refused() const {
  return std::ranges::any_of(attempts_, &Attempt::is_refused) && !is_at_a_door();
}

bool Visit::was_dropped() const {
  return std::ranges::any_of(attempts_, &Attempt::is_dropped);
}

void Visit::give_up() const {
  throw ConnectionError(join(attempts_, "; ", [](const Attempt& attempt) {
    return concat(attempt.route.text(), ": ",
                  attempt.stage == Stage::failed       ? attempt.failure
                  : attempt.stage == Stage::connecting ? "no answer in time"
                                                       : "connected, but never let in");
  }));
}

}  // namespace gloo_rocm
