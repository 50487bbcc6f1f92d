#include "control/connector.h"

#include <algorithm>
#include <utility>

#include "support/text.h"

namespace gloo_rocm {
namespace {

// How long a route that has been sent the Hello holds up the next.
constexpr std::chrono::milliseconds kTimeToAnswer{250};

// A listener without room is tried again after a pause of 1 ms, which doubles this often.
constexpr int kMostDoublings = 10;

}  // namespace

Connector::Connector(EventLoop& loop, Target target, std::function<void()> on_done)
    : Handler(loop),
      target_(std::move(target)),
      on_done_(std::move(on_done)),
      next_hello_(Deadline::after(target_.head_start)) {
  for (const Endpoint& route : target_.routes) {
    Attempt& attempt = attempts_.emplace_back(Attempt{route});
    guard(attempt, [&] { attempt.connection = Connection(start_connecting(route)); });
  }
}

// A ConnectionError ends this attempt and no other.
void Connector::guard(Attempt& attempt, const std::function<void()>& action) try {
  action();
} catch (const ConnectionError& error) {
  attempt.is_refused = error.cause() == ConnectionError::Cause::refused;
  attempt.is_dropped = attempt.stage >= Attempt::Stage::hello_sent;
  attempt.is_turned_away = attempt.stage == Attempt::Stage::hello_sent &&
                           error.cause() == ConnectionError::Cause::closed;
  attempt.error = concat(attempt.is_dropped ? "connected, but not let in: " : "", error.what());
  attempt.stage = Attempt::Stage::failed;
  attempt.connection = {};
}

void Connector::advance() noexcept {
  if (is_done_) return;
  try {
    if (!step()) return;
  } catch (const std::exception&) {
    own_error_ = std::current_exception();
  }
  is_done_ = true;
  for (Attempt& attempt : attempts_) attempt.connection = {};
  if (on_done_) std::exchange(on_done_, {})();
}

// True once there is nothing more to wait for.
bool Connector::step() {
  using enum Attempt::Stage;
  bool are_earlier_failed = true;
  for (Attempt& attempt : attempts_) {
    if (attempt.stage == failed) continue;
    guard(attempt, [&] {
      if (attempt.stage == pausing && attempt.end_of_pause.has_passed()) {
        attempt.connection = Connection(start_connecting(attempt.route));
        attempt.stage = connecting;
      }
      if (attempt.stage == connecting && is_ready(attempt.connection.socket(), POLLOUT)) {
        finish_connecting(attempt.connection.socket(), attempt.route);
        attempt.stage = connected;
      }
      if (attempt.stage == connected && (are_earlier_failed || next_hello_.has_passed())) {
        attempt.connection.send(target_.hello.sign(target_.token));
        attempt.stage = hello_sent;
        next_hello_ = Deadline::after(kTimeToAnswer);
        if (are_earlier_failed && attempt.retries == 0) allow_time_to_answer();
      }
      if (has_succeeded(attempt)) connection_ = std::move(attempt.connection);
    });
    if (connection_) return true;
    are_earlier_failed = are_earlier_failed && attempt.stage == failed;
    if (!accepted_route_) continue;
    // The other routes no longer matter, not even to the error message.
    std::swap(attempts_.front(), attempt);
    attempts_.erase(attempts_.begin() + 1, attempts_.end());
    return attempts_.front().stage == failed || target_.deadline.has_passed();
  }
  if (target_.connect_deadline.has_passed()) {
    if (!is_any_connected()) return true;
    target_.connect_deadline = Deadline::never();
  }
  return are_earlier_failed || target_.deadline.has_passed();
}

// Goes on with an attempt that has sent its Hello.
bool Connector::has_succeeded(Attempt& attempt) {
  if (attempt.stage == Attempt::Stage::hello_sent) {
    if (target_.hello.purpose == Purpose::notice) return attempt.connection.flush();
    read_hello_reply(attempt);
  }
  if (attempt.stage != Attempt::Stage::confirmed) return false;
  if (target_.longest_reply == 0) return attempt.connection.flush();
  reply_ = attempt.connection.receive(target_.longest_reply);
  return reply_.has_value();
}

void Connector::read_hello_reply(Attempt& attempt) {
  const std::optional<WireReader> message = attempt.connection.receive(kLongestHello);
  if (!message) return;
  const HelloReply reply = HelloReply::decode(*message);
  if (reply.code == HelloReply::Code::retry) {
    const std::chrono::milliseconds pause(1 << std::min(attempt.retries++, kMostDoublings));
    attempt.end_of_pause = Deadline::after(pause);
    attempt.stage = Attempt::Stage::pausing;
    attempt.connection = {};
    return;
  }
  const HmacKey session = session_key(target_.token, target_.hello, reply);
  if (reply.code != HelloReply::Code::accept || !session.verify(message->bytes()) ||
      !target_.token.admits_user(attempt.connection.socket())) {
    rejection_ = reply;
    throw ConnectionError("it has another secret");
  }
  attempt.connection.start_signing(session, /*is_client=*/true);
  attempt.connection.send(target_.request);
  attempt.stage = Attempt::Stage::confirmed;
  accepted_route_ = attempt.route;
  target_.connect_deadline = Deadline::never();
  allow_time_to_answer();
}

// If this process was slow to send its part of a query, the server must not count as silent.
void Connector::allow_time_to_answer() {
  if (target_.longest_reply > 0)
    target_.deadline = std::max(target_.deadline, Deadline::after(kTimeToAnswer));
}

Deadline Connector::watch(std::vector<pollfd>& events) const {
  if (is_done_) return Deadline::never();
  Deadline due = std::min(target_.deadline, target_.connect_deadline);
  for (const Attempt& attempt : attempts_) {
    if (attempt.stage == Attempt::Stage::connecting) {
      events.push_back({attempt.connection.socket(), POLLOUT, 0});
    } else if (attempt.stage == Attempt::Stage::pausing) {
      due = std::min(due, attempt.end_of_pause);
    } else if (attempt.stage == Attempt::Stage::connected) {
      due = std::min(due, next_hello_);
    } else {
      attempt.connection.watch(events);
    }
  }
  return due;
}

void Connector::finish(EventLoop::Lock& lock) {
  wait(lock, Deadline::never(), [this] { return is_done_; });
}

Connection Connector::take() {
  if (own_error_) std::rethrow_exception(own_error_);
  if (connection_) return std::move(connection_);
  throw ConnectionError(join(attempts_, "; ", [](const Attempt& attempt) {
    return concat(attempt.route.text(), ": ",
                  attempt.stage == Attempt::Stage::failed       ? attempt.error
                  : attempt.retries > 0                         ? "it has no room"
                  : attempt.stage == Attempt::Stage::connecting ? "no answer in time"
                                                                : "connected, but no answer");
  }));
}

WireReader Connector::take_reply() {
  if (!reply_) take();
  return std::move(reply_).value_or(WireReader({}));
}

bool Connector::is_any_connected() const {
  return std::ranges::any_of(attempts_, [](const Attempt& attempt) {
    return attempt.stage != Attempt::Stage::connecting && attempt.stage != Attempt::Stage::failed;
  });
}

bool Connector::was_refused() const {
  return std::ranges::any_of(attempts_, &Attempt::is_refused) && !is_any_connected();
}

bool Connector::was_dropped() const {
  return std::ranges::any_of(attempts_, &Attempt::is_dropped);
}

bool Connector::was_turned_away() const {
  return std::ranges::any_of(attempts_, &Attempt::is_turned_away) && !is_any_connected();
}

bool Connector::has_silent_route() const {
  return std::ranges::count(attempts_, Attempt::Stage::connecting, &Attempt::stage) > 0;
}

}  // namespace gloo_rocm
