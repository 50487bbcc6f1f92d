#include "rendezvous/lobby.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace gloo_rocm {
namespace {

// Further applicants wait in the kernel's queue, where they cost no descriptor.
constexpr std::ptrdiff_t kMostInPassing = 8;

constexpr auto kTimeToConfirm = std::chrono::seconds(1);

bool is_unconfirmed(const Guest& guest) {
  return guest.stage == Guest::Stage::welcomed;
}

std::optional<Report> next_report(Guest& guest) {
  const int rank = guest.greeting.from;
  try {
    if (!guest.inbox.collect(guest.socket.get())) return std::nullopt;
    const WireReader message = guest.inbox.take();
    if (!is_unconfirmed(guest)) return Report::decode(open_sequel(guest.greeting, message));
    guest.stage = Guest::Stage::staying;
    return Report{Report::Kind::arrived, rank};
  } catch (const ConnectionError&) {
    guest.socket = {};
    if (is_unconfirmed(guest)) return std::nullopt;  // If it is still there, it comes again.
    return Report{Report::Kind::died, rank};
  }
}

void send_if_there(const Guest& guest, std::string_view message, Deadline deadline) {
  try {
    send_message(guest.socket.get(), message, deadline);
  } catch (const ConnectionError&) {
    return;
  }
}

}  // namespace

void Guest::tell(std::string_view answer, Deadline deadline) const {
  send_if_there(*this, seal_reply(greeting, answer), deadline);
}

void Lobby::let_in(Deadline deadline) {
  while (!is_full()) {
    std::optional<Visitor> visitor = doorway_.next_applicant(token_);
    if (!visitor) return;
    guests_.push_back({std::move(visitor->greeting), std::move(visitor->socket)});
    send_if_there(guests_.back(), "", deadline);
  }
}

void Lobby::hear(Guest& guest, const Listener& listener) {
  const std::optional<Report> report = next_report(guest);
  if (!report) return;
  // A rank confirms each greeting once, so the second is a recording of it.
  if (report->kind == Report::Kind::arrived && !nonces_.insert(guest.greeting.nonce).second) {
    guest.socket = {};
    return;
  }
  listener(guest, *report);
}

bool Lobby::attend(Deadline deadline, const Listener& listener, int other) {
  let_in(deadline);
  std::vector<pollfd> events;
  for (const Guest& guest : guests_) events.push_back({guest.socket.get(), POLLIN, 0});
  if (!is_full()) doorway_.watch_for_applicants(events);
  events.push_back({other, POLLIN, 0});
  wait_for(events, deadline);
  for (std::size_t i = 0; i < guests_.size(); ++i) {
    if (events[i].revents != 0) hear(guests_[i], listener);
  }
  std::erase_if(guests_, [](const Guest& guest) { return !guest.socket; });
  return events.back().revents != 0;
}

std::vector<int> Lobby::ranks_at(Guest::Stage stage) const {
  std::vector<int> ranks;
  for (const Guest& guest : guests_) {
    if (guest.socket && guest.stage == stage) ranks.push_back(guest.greeting.from);
  }
  return ranks;
}

bool Lobby::is_full() const {
  const auto staying = std::ranges::count(guests_, Guest::Stage::staying, &Guest::stage);
  return std::ssize(guests_) - staying >= kMostInPassing;
}

std::vector<Greeting> Lobby::unconfirmed_greetings(Deadline deadline) {
  let_in(deadline);
  std::vector<Greeting> greetings;
  for (const Guest& guest : guests_) {
    if (is_unconfirmed(guest)) greetings.push_back(guest.greeting);
  }
  return greetings;
}

void Lobby::dismiss_unconfirmed() {
  std::erase_if(guests_, is_unconfirmed);
}

int Lobby::answer_all(std::string_view answer, Deadline deadline) {
  std::vector<Guest> guests = std::exchange(guests_, {});
  std::erase_if(guests, [](const Guest& guest) { return !guest.socket; });
  for (const Guest& guest : guests) {
    if (!is_unconfirmed(guest)) guest.tell(answer, deadline);
  }
  // A socket that is closed before it has read a confirmation discards what it has yet to send.
  const Deadline soon = deadline.at_most(kTimeToConfirm);
  int confirmed = 0;
  for (Guest& guest : guests) {
    if (!is_unconfirmed(guest)) continue;
    pollfd event{guest.socket.get(), POLLIN, 0};
    if (wait_for({&event, 1}, soon) && next_report(guest)) ++confirmed;
    if (guest.socket) guest.tell(answer, deadline);
  }
  return confirmed;
}

}  // namespace gloo_rocm
