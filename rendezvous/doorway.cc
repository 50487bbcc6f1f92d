#include "rendezvous/doorway.h"

#include <utility>

#include "support/host.h"

namespace gloo_rocm {
namespace {

constexpr std::string_view kMagic = "gloo_rocm";
constexpr std::size_t kLongestGreeting = 64 << 10;

std::optional<Greeting> decode(WireReader reader) {
  if (reader.get_string() != kMagic || reader.get<std::uint32_t>() != kProtocolVersion) return {};
  return Greeting{reader.get_string(), reader.get<Purpose>(), reader.get<std::int32_t>(),
                  reader.get<std::int32_t>(), reader.get_string()};
}

}  // namespace

std::string Greeting::encode() const {
  WireWriter writer;
  writer.put(kMagic).put(kProtocolVersion).put(token).put(purpose);
  return writer.put(from).put(to).put(body).bytes();
}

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
    : rank_(rank), most_arrivals_(group_size + 64), listeners_(open_listeners(listening, rank)) {}

std::string Doorway::listen_locally() {
  std::string name = "gloo_rocm-" + random_hex(12);
  listeners_.sockets.push_back(listen_on(Endpoint::local(name)));
  return name;
}

// Keeps an arrival whose greeting is not yet whole, and drops one that does not belong here.
std::optional<Visitor> Doorway::hear(Arrival arrival, const std::string& token) {
  try {
    if (!arrival.greeting.collect(arrival.socket.get())) {
      if (arrivals_.size() == most_arrivals_) arrivals_.pop_front();
      arrivals_.push_back(std::move(arrival));
      return std::nullopt;
    }
    std::optional<Greeting> greeting = decode(arrival.greeting.take());
    if (!greeting || greeting->token != token || greeting->to != rank_) return std::nullopt;
    return Visitor{std::move(*greeting), std::move(arrival.socket)};
  } catch (const ConnectionError&) {
    return std::nullopt;
  }
}

std::optional<Visitor> Doorway::next(const std::string& token) {
  for (std::size_t left = arrivals_.size(); left > 0; --left) {
    Arrival arrival = std::move(arrivals_.front());
    arrivals_.pop_front();
    if (auto visitor = hear(std::move(arrival), token)) return visitor;
  }
  for (const Descriptor& listener : listeners_.sockets) {
    // Bounded, so that a flood of connections cannot keep the caller from its deadline.
    for (std::size_t left = most_arrivals_; left > 0; --left) {
      Descriptor socket = accept_waiting(listener.get());
      if (!socket) break;
      Arrival arrival{std::move(socket), MessageCollector(kLongestGreeting)};
      if (auto visitor = hear(std::move(arrival), token)) return visitor;
    }
  }
  return std::nullopt;
}

void Doorway::watch(std::vector<pollfd>& events) const {
  for (const Descriptor& listener : listeners_.sockets)
    events.push_back({listener.get(), POLLIN, 0});
  for (const Arrival& arrival : arrivals_) events.push_back({arrival.socket.get(), POLLIN, 0});
}

}  // namespace gloo_rocm
