#include "rendezvous/stores/tcp_store_server.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <exception>
#include <map>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "rendezvous/stores/tcp_store_protocol.h"
#include "support/socket.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using tcp_store::Reply;
using tcp_store::Request;
using tcp_store::Verb;

constexpr auto kTimeToGreet = 10s;
constexpr auto kPauseWhenFull = 50ms;

// Further callers wait in the kernel's queue, where they cost no descriptor.
constexpr std::size_t kMostClients = 8;

// How long a client may stall in the middle of an exchange while others are waiting.
constexpr auto kLongestStall = 100ms;

Deadline never() {
  return Deadline::after(std::chrono::milliseconds::max());
}

struct Client {
  void send(const std::string& message) {
    outbox = WireWriter().put(message).bytes();
    awaited.reset();
    due = never();
  }

  void flush() {
    const ssize_t sent = ::send(socket.get(), outbox.data(), outbox.size(), MSG_NOSIGNAL);
    if (sent < 0 && !is_transient(errno)) throw ConnectionError(describe_errno(errno));
    if (sent > 0) outbox.erase(0, static_cast<std::size_t>(sent));
  }

  // How much longer it may keep its place from a caller.
  Clock::duration turn_left() const {
    const bool is_at_rest = has_asked && outbox.empty() && !inbox.has_begun();
    return is_at_rest ? Clock::duration::zero() : stall.remaining();
  }

  Descriptor socket;
  bool has_greeted = false;
  bool has_asked = false;
  Deadline stall = Deadline::after(kLongestStall);
  MessageCollector inbox{tcp_store::kMaxGreeting};
  std::string outbox{};
  std::optional<std::string> awaited{};
  Deadline due = Deadline::after(kTimeToGreet);  // For the greeting, and later for `awaited`.
};

class Service {
 public:
  explicit Service(Descriptor listener) : listener_(std::move(listener)) {
    accept_only_speakers(listener_.get());
  }

  void run_until_readable(int stop) {
    while (true) {
      const Clock::duration pause = std::max(pause_.remaining(), time_until_room());
      const bool is_paused = pause > Clock::duration::zero();
      std::vector<pollfd> events;
      Deadline next = is_paused ? never().at_most(pause) : never();
      for (const Client& client : clients_) {
        const short wanted = client.outbox.empty() ? POLLIN : POLLOUT;
        events.push_back({client.socket.get(), wanted, 0});
        if (client.due.remaining() < next.remaining()) next = client.due;
      }
      events.push_back({is_paused ? -1 : listener_.get(), POLLIN, 0});
      events.push_back({stop, POLLIN, 0});
      wait_for(events, next);
      if (events.back().revents != 0) return;

      for (std::size_t i = 0; i < clients_.size(); ++i) {
        if (events[i].revents != 0 || clients_[i].due.has_passed()) serve(clients_[i]);
      }
      const bool has_callers = events[clients_.size()].revents != 0;
      std::erase_if(clients_, [](const Client& client) { return !client.socket; });
      if (has_callers) admit();
    }
  }

 private:
  Clock::duration time_until_room() const {
    if (clients_.size() < kMostClients) return Clock::duration::zero();
    return std::ranges::min_element(clients_, {}, &Client::turn_left)->turn_left();
  }

  // One at a time, so that the clients are served in between.
  void admit() {
    if (time_until_room() > Clock::duration::zero()) return;
    try {
      Descriptor socket = accept_waiting(listener_.get());
      if (!socket) return;
      if (clients_.size() == kMostClients) make_room();
      clients_.push_back({std::move(socket)});
    } catch (const Error&) {
      // Out of descriptors. The silent make room; a real client among them will call again.
      pause_ = Deadline::after(kPauseWhenFull);
      for (Client& client : clients_) {
        if (!client.has_greeted) client.due = pause_;
      }
    }
  }

  // Of those whose turn is over, the one that came first goes.
  void make_room() {
    const auto leaver = std::ranges::min_element(clients_, {}, &Client::turn_left);
    if (leaver->awaited) {
      // After a reply it pauses before it asks again. Without one it would be back at once.
      leaver->due = Deadline::after(0ms);
      serve(*leaver);
    }
    clients_.erase(leaver);
  }

  void serve(Client& client) {
    client.stall = Deadline::after(kLongestStall);
    try {
      // Nothing is read while a reply is unsent, so a client that does not read costs one reply.
      if (client.outbox.empty() && client.inbox.collect(client.socket.get())) {
        if (client.has_greeted) {
          answer(client, Request::decode(client.inbox.take()));
        } else {
          greet(client);
        }
      }
      if (client.due.has_passed()) {
        if (!client.has_greeted) throw ConnectionError("no greeting in time");
        client.send(Reply{.found = false}.encode());
      }
      if (!client.outbox.empty()) client.flush();
    } catch (const ConnectionError&) {
      client.socket = {};
    }
  }

  // A client of another version is told ours, so that it can say what is wrong.
  static void greet(Client& client) {
    const bool is_same = tcp_store::read_greeting(client.inbox.take()) == tcp_store::kVersion;
    client.send(tcp_store::greeting());
    if (!is_same) {
      client.flush();
      throw ConnectionError("another version");
    }
    client.has_greeted = true;
    client.inbox = MessageCollector(tcp_store::kMaxMessage);
  }

  void answer(Client& client, Request request) {
    client.has_asked = true;
    const auto entry = values_.find(request.key);
    const bool found = entry != values_.end();
    switch (request.verb) {
      case Verb::set:
        for (Client& other : clients_) {
          if (other.awaited == request.key) other.send(Reply{.found = true}.encode());
        }
        values_[request.key] = std::move(request.value);
        return client.send(Reply{found}.encode());
      case Verb::get: return client.send(Reply{found, found ? entry->second : ""}.encode());
      case Verb::wait:
        if (found) return client.send(Reply{found}.encode());
        client.awaited = std::move(request.key);
        client.due = Deadline::after(request.patience);
        return;
      case Verb::remove: values_.erase(request.key); return client.send(Reply{found}.encode());
    }
    throw ConnectionError("an unknown request");
  }

  Descriptor listener_;
  Deadline pause_ = Deadline::after(0ms);  // No connection is accepted before it.
  std::vector<Client> clients_;
  std::map<std::string, std::string> values_;
};

void serve_until_readable(Descriptor listener, int stop) {
  try {
    Service(std::move(listener)).run_until_readable(stop);
  } catch (const std::exception&) {
    // Out of memory. Every socket is closed by now, and the clients will report that.
    return;
  }
}

}  // namespace

TcpStoreServer::TcpStoreServer(Descriptor listener) : stop_(::eventfd(0, EFD_CLOEXEC)) {
  if (!stop_) throw_system_error("cannot start the store's server");
  try {
    thread_ = std::thread(serve_until_readable, std::move(listener), stop_.get());
  } catch (const std::system_error& error) {
    throw_system_error("cannot start the store's thread", error.code().value());
  }
}

TcpStoreServer::~TcpStoreServer() {
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

}  // namespace gloo_rocm
