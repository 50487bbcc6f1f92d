#include "rendezvous/doorway.h"

#include <utility>

#include "support/host.h"

namespace gloo_rocm {
namespace {

constexpr std::size_t kLongestGreeting = 64 << 10;

// No applicant comes after a rank has the roster, so further visitors can stay in the kernel's
// queue.
constexpr std::size_t kMostEarly = 8;

}  // namespace

Doorway::Doorway(const Listening& listening, int rank, int group_size)
    : rank_(rank),
      group_size_(group_size),
      listeners_(open_listeners(listening, rank)),
      porch_(kLongestGreeting) {
  for (const Descriptor& listener : listeners_.sockets) accept_only_speakers(listener.get());
}

std::string Doorway::listen_locally() {
  std::string name = "gloo_rocm-" + random_hex(12);
  listeners_.sockets.push_back(listen_on(Endpoint::local(name)));
  return name;
}

std::optional<Visitor> Doorway::next_to_greet(const Token& token, bool is_assembling) {
  std::optional<Greeting> greeting;
  Descriptor socket = porch_.next(listeners_.sockets, [&](int caller, const WireReader& message) {
    greeting = Greeting::decode(message, token);
    if (greeting->to != rank_) return false;
    if (token.seal.has_closed(message.bytes())) return true;
    // Later it would be a rank of the next group, misled by an invitation that is out of date.
    if (is_assembling) {
      rebuff(caller, Rebuff::different_secrets);
      if (greeting->from > 0 && greeting->from < group_size_) turned_away_.insert(greeting->from);
    }
    return false;
  });
  if (!socket) return std::nullopt;
  return Visitor{std::move(*greeting), std::move(socket)};
}

std::optional<Visitor> Doorway::next(const Token& token) {
  if (early_.empty()) return next_to_greet(token, /*is_assembling=*/false);
  Visitor visitor = std::move(early_.front());
  early_.pop_front();
  return visitor;
}

std::optional<Visitor> Doorway::next_applicant(const Token& token) {
  while (early_.size() < kMostEarly) {
    std::optional<Visitor> visitor = next_to_greet(token, /*is_assembling=*/true);
    if (!visitor || visitor->greeting.purpose == Purpose::join) return visitor;
    early_.push_back(std::move(*visitor));
  }
  return std::nullopt;
}

void Doorway::watch(std::vector<pollfd>& events) const {
  porch_.watch(listeners_.sockets, events);
  // Nothing has been sent on it, so this event is there at once.
  if (!early_.empty()) events.push_back({early_.front().socket.get(), POLLOUT, 0});
}

void Doorway::watch_for_applicants(std::vector<pollfd>& events) const {
  if (early_.size() < kMostEarly) porch_.watch(listeners_.sockets, events);
}

}  // namespace gloo_rocm
