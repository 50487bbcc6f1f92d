// Blocking forms of the control plane's parts, for tests that play one end of a connection.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "control/connector.h"
#include "control/listen_config.h"
#include "control/listener.h"
#include "support/thread.h"
#include "tests/transport/connection.h"

namespace gloo_rocm {

inline WireReader await_message(Connection& connection, std::size_t limit = 1 << 20) {
  for (const Deadline deadline = in_a_minute();;) {
    if (std::optional<WireReader> message = connection.receive(limit)) return std::move(*message);
    std::vector<pollfd> events;
    connection.watch(events);
    if (!wait_for(events, deadline)) throw Error("no message came");
  }
}

/// Whether the other end closes the connection, whatever it sends first.
inline bool is_closed_soon(int socket) {
  pollfd event{socket, POLLRDHUP, 0};
  return wait_for({&event, 1}, Deadline::after(std::chrono::seconds(20)));
}

/// Runs a Connector to its end, and returns what `inspect` makes of it.
template <class Inspect>
auto run_connector(Connector::Target target, Inspect inspect) {
  const std::shared_ptr<EventLoop> loop = per_process<EventLoop>();
  EventLoop::Lock lock = loop->lock();
  target.deadline = std::min(target.deadline, in_a_minute());
  Connector connector(*loop, std::move(target));
  connector.finish(lock);
  return inspect(connector);
}

inline Connection connect(Connector::Target target) {
  return run_connector(std::move(target), [](Connector& connector) { return connector.take(); });
}

/// Sends only the first step of the handshake.
inline Connection send_hello(const Endpoint& server, const Token& token, const Hello& hello) {
  Connection connection(connect_to(server, in_a_minute()));
  connection.send(hello.sign(token));
  return connection;
}

/// A listener on loopback. Once it serves, it keeps each client for next().
class TestListener final : private Listener::Service {
 public:
  struct Client {
    Hello hello;
    Connection connection;  // None for a notice.
  };

  explicit TestListener(const std::vector<std::string>& ips = {"127.0.0.1"}) {
    std::vector<Descriptor> sockets;
    for (const std::string& ip : ips) {
      const auto address = Endpoint::parse(ip, 0).value_or(Endpoint::local(ip));
      endpoints.push_back(Endpoint::of_socket(sockets.emplace_back(listen_on(address)).get()));
    }
    const EventLoop::Lock lock = loop->lock();
    listener.emplace(*loop, std::move(sockets));
  }

  ~TestListener() {
    const EventLoop::Lock lock = loop->lock();
    listener.reset();
  }

  void serve(const Token& token, int rank = 0,
             Listener::Admission admission = Listener::Admission::accept) {
    const EventLoop::Lock lock = loop->lock();
    admission_ = admission;
    listener->serve(*this, {token, rank});
  }

  Client next() {
    EventLoop::Lock lock = loop->lock();
    if (!listener->wait(lock, in_a_minute(), [this] { return !clients_.empty(); }))
      throw Error("no client came");
    Client client = std::move(clients_.front());
    clients_.pop_front();
    return client;
  }

  /// The ranks that have been screened, and how many clients next() has yet to return.
  std::vector<int> screened() { return loop->lock(), screened_; }
  std::size_t waiting() { return loop->lock(), clients_.size(); }

  const std::shared_ptr<EventLoop> loop = per_process<EventLoop>();
  std::vector<Endpoint> endpoints;
  std::optional<Listener> listener;

 private:
  Listener::Admission screen(const Hello& hello, const std::exception_ptr& /*shortage*/) override {
    screened_.push_back(hello.from);
    return admission_;
  }
  void on_notice(const Hello& hello) override { clients_.push_back({hello, {}}); }
  std::string on_query(const Hello& /*hello*/, WireReader request) override {
    return "reply to " + request.bytes();
  }
  void on_connection(const Hello& hello, Connection& connection) override {
    clients_.push_back({hello, std::move(connection)});
  }

  Listener::Admission admission_ = Listener::Admission::accept;
  std::vector<int> screened_;
  std::deque<Client> clients_;
};

}  // namespace gloo_rocm
