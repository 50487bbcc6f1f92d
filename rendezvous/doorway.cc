#include "rendezvous/doorway.h"

#include <algorithm>
#include <utility>

#include "support/host.h"
#include "support/interfaces.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

constexpr std::string_view kMagic = "gloo_rocm";
constexpr std::size_t kLongestGreeting = 64 << 10;

std::string encode(const Greeting& greeting) {
  WireWriter writer;
  writer.put(kMagic).put(kProtocolVersion).put(greeting.token).put(greeting.purpose);
  return writer.put(greeting.from).put(greeting.to).put(greeting.body).bytes();
}

std::optional<Greeting> decode(WireReader reader) {
  if (reader.get_string() != kMagic || reader.get<std::uint32_t>() != kProtocolVersion) return {};
  return Greeting{reader.get_string(), reader.get<Purpose>(), reader.get<std::int32_t>(),
                  reader.get<std::int32_t>(), reader.get_string()};
}

Connection greet(Descriptor socket, const Greeting& greeting, Deadline deadline, int attachment) {
  send_message(socket.get(), encode(greeting), deadline, attachment);
  Connection connection{std::move(socket), {}};
  if (greeting.purpose != Purpose::notice) {
    receive_message(connection.socket.get(), 0, deadline, &connection.attachment);
  }
  return connection;
}

}  // namespace

void Visitor::welcome(Deadline deadline, int attachment) const {
  send_message(connection.socket.get(), "", deadline, attachment);
}

Doorway::Doorway(const std::vector<Endpoint>& addresses, int rank, int group_size)
    : rank_(rank), most_arrivals_(group_size + 64) {
  for (const Endpoint& address : addresses) {
    listeners_.push_back(listen_on(address));
    endpoints_.push_back(Endpoint::of_socket(listeners_.back().get()));
  }
  if (addresses.empty()) {
    listeners_.push_back(listen_everywhere(0));
    const std::uint16_t port = Endpoint::of_socket(listeners_.back().get()).port();
    for (const InterfaceAddress& interface : list_interfaces()) {
      endpoints_.push_back(interface.address.with_port(port));
    }
    if (endpoints_.empty()) throw Error("no network interface is up, not even loopback");
  }
}

std::string Doorway::listen_locally() {
  std::string name = "gloo_rocm-" + random_hex(12);
  listeners_.push_back(listen_on(Endpoint::local(name)));
  return name;
}

// Keeps an arrival whose greeting is not yet whole, and drops one that does not belong here.
std::optional<Visitor> Doorway::hear(Arrival arrival, const std::string& token) {
  try {
    auto& [socket, attachment] = arrival.connection;
    if (!arrival.greeting.collect(socket.get(), &attachment)) {
      if (arrivals_.size() == most_arrivals_) arrivals_.pop_front();
      arrivals_.push_back(std::move(arrival));
      return std::nullopt;
    }
    std::optional<Greeting> greeting = decode(arrival.greeting.take());
    if (!greeting || greeting->token != token || greeting->to != rank_) return std::nullopt;
    return Visitor{std::move(*greeting), std::move(arrival.connection)};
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
  for (const Descriptor& listener : listeners_) {
    // Bounded, so that a flood of connections cannot keep the caller from its deadline.
    for (std::size_t left = most_arrivals_; left > 0; --left) {
      Descriptor socket = accept_waiting(listener.get());
      if (!socket) break;
      Arrival arrival{{std::move(socket), {}}, MessageCollector(kLongestGreeting)};
      if (auto visitor = hear(std::move(arrival), token)) return visitor;
    }
  }
  return std::nullopt;
}

void Doorway::watch(std::vector<pollfd>& events) const {
  for (const Descriptor& listener : listeners_) events.push_back({listener.get(), POLLIN, 0});
  for (const Arrival& arrival : arrivals_) {
    events.push_back({arrival.connection.socket.get(), POLLIN, 0});
  }
}

Connection visit(const std::vector<Endpoint>& routes, const Greeting& greeting, Deadline deadline,
                 int attachment) {
  // All routes connect at once, so that a dead one costs no time. Only one at a time is greeted,
  // so that the other end does not let two in.
  std::vector<Descriptor> sockets(routes.size());
  std::vector<pollfd> events(routes.size(), {-1, POLLOUT, 0});
  std::vector<std::string> outcomes(routes.size(), "no answer in time");
  for (std::size_t i = 0; i < routes.size(); ++i) {
    try {
      sockets[i] = start_connecting(routes[i]);
      events[i].fd = sockets[i].get();
    } catch (const ConnectionError& error) {
      outcomes[i] = error.what();
    }
  }
  const auto is_open = [](const pollfd& event) { return event.fd >= 0; };
  while (std::any_of(events.begin(), events.end(), is_open) && wait_for(events, deadline)) {
    for (std::size_t i = 0; i < routes.size(); ++i) {
      if (events[i].revents == 0) continue;
      events[i].fd = -1;
      try {
        finish_connecting(sockets[i].get(), routes[i]);
        return greet(std::move(sockets[i]), greeting, deadline, attachment);
      } catch (const ConnectionError& error) {
        outcomes[i] = error.what();
      }
    }
  }
  for (std::size_t i = 0; i < routes.size(); ++i) {
    outcomes[i] = concat(routes[i].text(), ": ", outcomes[i]);
  }
  throw ConnectionError(join(outcomes, "; "));
}

}  // namespace gloo_rocm
