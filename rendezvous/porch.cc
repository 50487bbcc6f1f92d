#include "rendezvous/porch.h"

#include <sys/eventfd.h>

#include <utility>

namespace gloo_rocm {
namespace {

// A rank greets in one piece, as soon as it has connected, so it rarely needs a place at all.
constexpr std::size_t kPlaces = 2;

// A flood at one listener must not keep the thread from the others, or from its deadlines.
constexpr int kMostCallersAtOnce = 64;

bool has_caller(const Descriptor& listener) {
  pollfd event{listener.get(), POLLIN, 0};
  return wait_for({&event, 1}, Deadline::passed());
}

}  // namespace

void rebuff(int socket, Rebuff reason) {
  try {
    send_message(socket, WireWriter().put(reason).bytes(), Deadline::passed());
  } catch (const ConnectionError&) {
    return;
  }
}

Porch::Porch(std::size_t longest_greeting) : longest_greeting_(longest_greeting) {
  if (!hold_free_places()) throw_system_error("cannot make room for connections");
}

Descriptor Porch::next(std::span<const Descriptor> listeners, const Check& belongs) {
  for (auto caller = callers_.begin(); caller != callers_.end();) {
    Descriptor socket = hear(*caller, belongs);
    caller = caller->socket ? caller + 1 : callers_.erase(caller);
    if (socket) return let_in(std::move(socket));
    hold_free_places();
  }
  for (const Descriptor& listener : listeners) {
    for (int left = kMostCallersAtOnce; left > 0 && has_caller(listener); --left) {
      free_a_place();
      Caller caller{accept_waiting(listener.get()), MessageCollector(longest_greeting_)};
      if (caller.socket) {
        if (Descriptor socket = hear(caller, belongs)) return let_in(std::move(socket));
      }
      if (caller.socket) callers_.push_back(std::move(caller));
      hold_free_places();
    }
  }
  return {};
}

// Leaves the caller its socket only if its greeting is not yet whole.
Descriptor Porch::hear(Caller& caller, const Check& belongs) {
  try {
    if (!caller.greeting.collect(caller.socket.get())) return {};
    if (belongs(caller.socket.get(), caller.greeting.take())) return std::move(caller.socket);
  } catch (const ConnectionError&) {
    // It has gone, or does not belong here.
  }
  caller.socket = {};
  return {};
}

// The caller takes its descriptor with it, so its place needs another.
Descriptor Porch::let_in(Descriptor socket) {
  if (hold_free_places()) return socket;
  const int code = errno;
  rebuff(socket.get(), Rebuff::no_room);
  socket = {};
  hold_free_places();
  throw_system_error("cannot accept a connection", code);
}

void Porch::free_a_place() {
  if (!free_places_.empty()) {
    free_places_.pop_back();
  } else if (!callers_.empty()) {
    rebuff(callers_.front().socket.get(), Rebuff::no_room);
    callers_.pop_front();
  }
}

// False, with errno set, if the process has run out of descriptors.
bool Porch::hold_free_places() {
  while (callers_.size() + free_places_.size() < kPlaces) {
    Descriptor place(::eventfd(0, EFD_CLOEXEC));
    if (!place) return false;
    free_places_.push_back(std::move(place));
  }
  return true;
}

void Porch::watch(std::span<const Descriptor> listeners, std::vector<pollfd>& events) const {
  for (const Descriptor& listener : listeners) events.push_back({listener.get(), POLLIN, 0});
  for (const Caller& caller : callers_) events.push_back({caller.socket.get(), POLLIN, 0});
}

}  // namespace gloo_rocm
