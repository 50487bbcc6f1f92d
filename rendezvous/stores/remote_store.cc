#include "rendezvous/stores/remote_store.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/error.h"
#include "support/socket.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr Clock::duration kFirstPause = 500us;
constexpr Clock::duration kLongestPause = 200ms;

// How far past its deadline an exchange may run. Even a wait of no time takes a round trip.
constexpr milliseconds kGrace = 250ms;

// While the start has time left, a server that is merely busy keeps its connections this long.
constexpr milliseconds kTimeToReply = 2s;

// A long wait asks again this often, which shows a server that has gone silent.
constexpr milliseconds kLongestPatience = 4s;

milliseconds time_left(Deadline deadline) {
  return std::chrono::ceil<milliseconds>(deadline.remaining());
}

Clock::duration longer(Clock::duration pause) {
  return std::min(pause * 3 / 2, kLongestPause);
}

}  // namespace

RemoteStore::RemoteStore(Server server, milliseconds timeout)
    : server_(std::move(server)), timeout_(timeout), end_of_start_(Deadline::after(timeout)) {}

void RemoteStore::set(const std::string& key, const std::string& value) {
  if (const auto size = key.size() + value.size(); size > server_.largest_entry) {
    throw InvalidArgument(concat("the store ", server_.name, " takes at most ",
                                 server_.largest_entry, " bytes for a key and its value, not ",
                                 size, "."));
  }
  const auto exchange = [&](StoreLine line) { write(line, key, value); };
  for (auto pause = kFirstPause; !attempt(end_of_start_, exchange); pause = longer(pause)) {
    if (may_have_left()) return;  // As if it had left a moment later, with the key.
    if (end_of_start_.has_passed()) give_up();
    sleep_for(pause, end_of_start_);
  }
}

bool RemoteStore::wait(const std::string& key, milliseconds timeout) {
  const Deadline deadline = Deadline::after(timeout);
  for (auto pause = kFirstPause;; pause = longer(pause)) {
    Deadline turn = deadline.at_most(kLongestPatience);
    if (!end_of_start_.has_passed() || !has_answered_) {
      turn = turn.at_most(end_of_start_.remaining());
    }
    bool is_there = false;
    const bool is_answered =
        attempt(turn, [&](StoreLine line) { is_there = look(line, key, time_left(turn)); });
    if (is_there) return true;
    // A caller that began counting the same timeout a moment before we did must get the reason too.
    const bool is_last = end_of_start_.remaining() - kGrace <= deadline.remaining();
    const bool owes_reason = !is_answered && is_last && !may_have_left();
    const Deadline end = owes_reason ? end_of_start_ : deadline;
    if (end.has_passed()) {
      if (owes_reason) give_up();
      return false;
    }
    // A server that held its answer back has made the pause already.
    if (!is_answered || !turn.has_passed()) sleep_for(pause, end);
  }
}

std::string RemoteStore::get(const std::string& key) {
  std::string value;
  attempt(end_of_start_, [&](StoreLine line) { value = read(line, key); });
  return value;
}

void RemoteStore::remove(const std::string& key) {
  attempt(end_of_start_.at_most(kTimeToReply), [&](StoreLine line) { erase(line, key); });
}

bool RemoteStore::attempt(Deadline deadline, const std::function<void(StoreLine)>& exchange) {
  while (true) {
    const bool is_new = !socket_;
    try {
      if (is_new) socket_ = connect(deadline);
      has_answered_ = true;
      const milliseconds least = time_left(end_of_start_.at_most(kTimeToReply));
      exchange({socket_.get(), Deadline::after(std::max(time_left(deadline), least) + kGrace)});
      return true;
    } catch (const ConnectionError& error) {
      last_failure_ = socket_ ? concat(peer_, ": ", error.what()) : error.what();
      const bool has_lost_turn = server_.takes_turns && socket_ && !deadline.has_passed();
      socket_ = {};
      if (is_new && !has_lost_turn) return false;
    }
  }
}

Descriptor RemoteStore::connect(Deadline deadline) {
  const std::vector<Endpoint> endpoints = addresses();
  std::vector<std::string> failures;
  for (const Endpoint& endpoint : endpoints) {
    // An address that drops packets must leave time for the others, however short the wait is.
    const milliseconds share = time_left(deadline) / (std::ssize(endpoints) - std::ssize(failures));
    const Deadline turn = Deadline::after(std::clamp(share, kGrace, server_.longest_turn));
    peer_ = endpoint.text();
    try {
      Descriptor socket = connect_to(endpoint, turn);
      greet({socket.get(), turn}, endpoint);
      return socket;
    } catch (const ConnectionError& error) {
      failures.push_back(concat(peer_, ": ", error.what()));
    }
  }
  throw ConnectionError(join(failures, "; "));
}

void RemoteStore::give_up() const {
  throw TimeoutError(concat("cannot reach the store ", server_.name, " after ", describe(timeout_),
                            " (", last_failure_, "). ", server_.advice));
}

}  // namespace gloo_rocm
