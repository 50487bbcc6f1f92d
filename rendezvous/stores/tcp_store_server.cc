#include "rendezvous/stores/tcp_store_server.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rendezvous/porch.h"
#include "rendezvous/stores/tcp_store_protocol.h"
#include "support/host.h"
#include "support/socket.h"
#include "support/socket_owner.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using tcp_store::Dialogue;
using tcp_store::Hello;
using tcp_store::Reply;
using tcp_store::Request;
using tcp_store::Verb;

constexpr auto kPauseWhenFull = 50ms;

// Further callers wait in the kernel's queue, where they cost no descriptor.
constexpr std::size_t kMostClients = 8;

// How long a client may stall in the middle of an exchange while others are waiting.
constexpr auto kLongestStall = 100ms;

struct Client {
  void send(const std::string& message) {
    outbox = WireWriter().put(dialogue.close(message)).bytes();
    awaited.reset();
    due = Deadline::never();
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
  Dialogue dialogue;
  bool has_asked = false;
  Deadline stall = Deadline::after(kLongestStall);
  MessageCollector inbox{tcp_store::kMaxMessage};
  std::string outbox{};
  std::optional<std::string> awaited{};
  Deadline due = Deadline::never();  // For `awaited`.
};

class Service {
 public:
  Service(Descriptor listener, Admission admission)
      : listener_(std::move(listener)), admission_(std::move(admission)) {
    accept_only_speakers(listener_.get());
  }

  void run_until_readable(int stop) {
    while (true) {
      const Clock::duration pause = std::max(pause_.remaining(), time_until_room());
      const bool is_paused = pause > Clock::duration::zero();
      std::vector<pollfd> events;
      Deadline next = is_paused ? Deadline::never().at_most(pause) : Deadline::never();
      for (const Client& client : clients_) {
        const short wanted = client.outbox.empty() ? POLLIN : POLLOUT;
        events.push_back({client.socket.get(), wanted, 0});
        if (client.due.remaining() < next.remaining()) next = client.due;
      }
      if (!is_paused) porch_.watch({&listener_, 1}, events);
      events.push_back({stop, POLLIN, 0});
      wait_for(events, next);
      if (events.back().revents != 0) return;

      for (std::size_t i = 0; i < clients_.size(); ++i) {
        if (events[i].revents != 0 || clients_[i].due.has_passed()) serve(clients_[i]);
      }
      const bool has_callers = std::any_of(events.begin() + std::ssize(clients_), events.end(),
                                           [](const pollfd& event) { return event.revents != 0; });
      std::erase_if(clients_, [](const Client& client) { return !client.socket; });
      if (has_callers) admit();
    }
  }

 private:
  Clock::duration time_until_room() const {
    if (clients_.size() < kMostClients) return Clock::duration::zero();
    return std::ranges::min_element(clients_, {}, &Client::turn_left)->turn_left();
  }

  Hello own_hello(std::string nonce) const {
    return {.nonce = std::move(nonce), .job = admission_.job, .key_source = admission_.key.source};
  }

  bool is_admitted(int socket, const Hello& caller, const WireReader& sealed) const {
    return caller.version == tcp_store::kVersion && caller.job.matches(admission_.job) &&
           tcp_store::seal_of_hellos(admission_.key.seal).has_closed(sealed.bytes()) &&
           (admission_.key.source != KeySource::same_user || is_peer_own_user(socket));
  }

  // One at a time, so that the clients are served in between.
  void admit() {
    if (time_until_room() > Clock::duration::zero()) return;
    try {
      Hello caller;
      Descriptor socket = porch_.next({&listener_, 1}, [&](int candidate, const WireReader& hello) {
        caller = Hello::decode(hello);
        if (!is_admitted(candidate, caller, hello)) {
          if (admission_.has_refused) *admission_.has_refused = true;
          // From this the caller can tell what is wrong.
          send_message(candidate, own_hello("").encode(), Deadline::passed());
          return false;
        }
        if (clients_.size() == kMostClients) make_room();
        return true;
      });
      if (!socket) return;
      const Hello own = own_hello(random_hex(16));
      clients_.push_back({std::move(socket), Dialogue(admission_.key.seal, caller, own)});
      clients_.back().send(own.encode());
    } catch (const Error&) {
      pause_ = Deadline::after(kPauseWhenFull);  // Out of descriptors. The client will call again.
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
        answer(client, Request::decode(client.dialogue.open(client.inbox.take())));
      }
      if (client.due.has_passed()) client.send(Reply{.found = false}.encode());
      if (!client.outbox.empty()) client.flush();
    } catch (const ConnectionError&) {
      client.socket = {};
    }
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
  Admission admission_;
  Porch porch_{tcp_store::kMaxGreeting};
  Deadline pause_ = Deadline::after(0ms);  // No connection is accepted before it.
  std::vector<Client> clients_;
  std::map<std::string, std::string> values_;
};

void serve_until_readable(Service& service, int stop) {
  try {
    service.run_until_readable(stop);
  } catch (const std::exception&) {
    // Out of memory. Every socket is about to be closed, and the clients will report that.
    return;
  }
}

}  // namespace

TcpStoreServer::TcpStoreServer(Descriptor listener, const Admission& admission)
    : stop_(::eventfd(0, EFD_CLOEXEC)) {
  if (!stop_) throw_system_error("cannot start the store's server");
  // The thread holds the last reference, so that the sockets close when it ends.
  thread_ = start_thread("gloo_rocm store",
                         [service = std::make_shared<Service>(std::move(listener), admission),
                          stop = stop_.get()] { serve_until_readable(*service, stop); });
}

TcpStoreServer::~TcpStoreServer() {
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

}  // namespace gloo_rocm
