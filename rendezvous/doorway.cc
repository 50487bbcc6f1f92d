#include "rendezvous/doorway.h"

#include <algorithm>
#include <utility>

#include "support/host.h"

namespace gloo_rocm {
namespace {

constexpr std::size_t kLongestGreeting = 64 << 10;

// A greeting is sent in one piece, and a TCP connection is accepted only once that is coming in. So
// those that stall are strangers, and a few places are enough.
constexpr std::size_t kMostStalled = 8;

// A Unix connection is accepted at once, and on a crowded host a rank may be slow to greet.
constexpr std::chrono::milliseconds kLocalGrace = std::chrono::seconds(2);

// No applicant comes after a rank has the roster, so further visitors can stay in the kernel's
// queue.
constexpr std::size_t kMostEarly = 8;

}  // namespace

bool Visitor::welcome(Deadline deadline) const {
  try {
    send_message(socket.get(), "", deadline);
    receive_message(socket.get(), 0, deadline);
    return true;
  } catch (const ConnectionError&) {
    return false;
  }
}

Doorway::Doorway(const Listening& listening, int rank, int group_size)
    : rank_(rank), most_arrivals_(group_size + 64), listeners_(open_listeners(listening, rank)) {
  for (const Descriptor& listener : listeners_.sockets) accept_only_speakers(listener.get());
}

std::string Doorway::listen_locally() {
  std::string name = "gloo_rocm-" + random_hex(12);
  listeners_.sockets.push_back(listen_on(Endpoint::local(name)));
  local_listener_ = listeners_.sockets.back().get();
  return name;
}

// Leaves the arrival its socket only if its greeting is not yet whole.
std::optional<Visitor> Doorway::hear(Arrival& arrival, const Token& token) const {
  try {
    if (!arrival.greeting.collect(arrival.socket.get())) return std::nullopt;
    const WireReader message = arrival.greeting.take();
    Greeting greeting = Greeting::decode(message, token);
    if (greeting.to == rank_ && token.seal.has_closed(message.bytes())) {
      return Visitor{std::move(greeting), std::move(arrival.socket)};
    }
  } catch (const ConnectionError&) {
    // It has gone, or does not belong here.
  }
  arrival.socket = {};
  return std::nullopt;
}

void Doorway::keep(Arrival arrival) {
  const auto is_overdue = [](const Arrival& other) { return other.grace.has_passed(); };
  while (arrivals_.size() >= kMostStalled) {
    const auto oldest = std::ranges::find_if(arrivals_, is_overdue);
    if (oldest == arrivals_.end()) break;
    arrivals_.erase(oldest);
  }
  if (arrivals_.size() == most_arrivals_) arrivals_.pop_front();
  arrivals_.push_back(std::move(arrival));
}

std::optional<Visitor> Doorway::next_to_greet(const Token& token) {
  for (auto arrival = arrivals_.begin(); arrival != arrivals_.end();) {
    std::optional<Visitor> visitor = hear(*arrival, token);
    arrival = arrival->socket ? arrival + 1 : arrivals_.erase(arrival);
    if (visitor) return visitor;
  }
  for (const Descriptor& listener : listeners_.sockets) {
    const auto grace =
        listener.get() == local_listener_ ? kLocalGrace : std::chrono::milliseconds(0);
    // Bounded, so that a flood of connections cannot keep the caller from its deadline.
    for (std::size_t left = most_arrivals_; left > 0; --left) {
      Descriptor socket = accept_waiting(listener.get());
      if (!socket) break;
      Arrival arrival{std::move(socket), MessageCollector(kLongestGreeting),
                      Deadline::after(grace)};
      if (auto visitor = hear(arrival, token)) return visitor;
      if (arrival.socket) keep(std::move(arrival));
    }
  }
  return std::nullopt;
}

std::optional<Visitor> Doorway::next(const Token& token) {
  if (early_.empty()) return next_to_greet(token);
  Visitor visitor = std::move(early_.front());
  early_.pop_front();
  return visitor;
}

std::optional<Visitor> Doorway::next_applicant(const Token& token) {
  while (early_.size() < kMostEarly) {
    std::optional<Visitor> visitor = next_to_greet(token);
    if (!visitor || visitor->greeting.purpose == Purpose::join) return visitor;
    early_.push_back(std::move(*visitor));
  }
  return std::nullopt;
}

void Doorway::watch_sockets(std::vector<pollfd>& events) const {
  for (const Descriptor& listener : listeners_.sockets)
    events.push_back({listener.get(), POLLIN, 0});
  for (const Arrival& arrival : arrivals_) events.push_back({arrival.socket.get(), POLLIN, 0});
}

void Doorway::watch(std::vector<pollfd>& events) const {
  watch_sockets(events);
  // Nothing has been sent on it, so this event is there at once.
  if (!early_.empty()) events.push_back({early_.front().socket.get(), POLLOUT, 0});
}

void Doorway::watch_for_applicants(std::vector<pollfd>& events) const {
  if (early_.size() < kMostEarly) watch_sockets(events);
}

}  // namespace gloo_rocm
