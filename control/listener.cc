#include "control/listener.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <utility>

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

// A flood at one socket must not keep the loop from the other sockets, or from its timers.
constexpr int kMostAcceptsAtOnce = 64;

// The client of a query may be cut off without closing. Other clients may take any time, since a
// rank that was stopped for a while has not failed.
constexpr auto kLongestQuery = 2s;

constexpr auto kPauseAfterError = 100ms;

}  // namespace

Listener::Listener(EventLoop& loop, std::vector<Descriptor> sockets)
    : Handler(loop), sockets_(std::move(sockets)) {
  for (const Descriptor& socket : sockets_) defer_accepts(socket.get());
  if (!refill_spares()) throw_system_error("cannot make room for connections");
}

void Listener::serve(Service& service, Config config) {
  service_ = &service;
  config_ = std::move(config);
  refill_spares();
  wake();
}

void Listener::for_each_unconfirmed(Purpose purpose,
                                    const std::function<void(const Hello&, Connection&)>& visit) {
  for (Client& client : clients_) {
    if (client.connection && client.stage == Client::Stage::confirmation &&
        client.hello.purpose == purpose) {
      visit(client.hello, client.connection);
    }
  }
}

std::shared_ptr<void> Listener::lend_spares() {
  ++loans_;
  spares_.clear();
  return {this, [](Listener* self) {
            --self->loans_;
            self->refill_spares();
            self->wake();
          }};
}

void Listener::advance() noexcept {
  if (end_of_pause_ && end_of_pause_->has_passed()) end_of_pause_.reset();
  if (service_ == nullptr) return;
  for (Client& client : clients_) step(client);
  clients_.remove_if([](const Client& client) { return !client.connection; });
  try {
    for (const Descriptor& socket : sockets_) {
      for (int left = kMostAcceptsAtOnce;
           left > 0 && is_accepting() && is_ready(socket.get(), POLLIN); --left) {
        accept_from(socket);
      }
    }
  } catch (const std::exception&) {
    end_of_pause_ = Deadline::after(kPauseAfterError);
  }
  refill_spares();
}

bool Listener::is_accepting() const {
  return loans_ == 0 && !end_of_pause_ && service_->has_room(clients_.size() - count_incomplete());
}

// The client that has been slowest with its Hello makes room. If it is a rank, it connects again.
void Listener::accept_from(const Descriptor& socket) {
  refill_spares();
  if (count_incomplete() == kMostIncomplete) {
    const auto oldest = std::ranges::find(clients_, Client::Stage::hello, &Client::stage);
    oldest->connection.send(HelloReply{HelloReply::Code::retry}.encode());
    clients_.erase(oldest);
  } else if (!spares_.empty()) {
    spares_.pop_back();
  }
  Client& client = clients_.emplace_back(Client{Connection(accept_waiting(socket.get()))});
  if (client.connection) step(client);
  if (!client.connection) clients_.pop_back();
}

// Leaves a client without a connection once the listener is done with it.
void Listener::step(Client& client) try {
  using enum Client::Stage;
  if (client.stage == confirmation) read_confirmation(client);
  if (client.stage == hello) read_hello(client);
  if (client.stage == deferred) screen(client);
  if ((client.stage == reply && client.connection.flush()) || client.expiry.has_passed())
    client.connection = {};
} catch (const std::exception&) {
  client.connection = {};  // It has gone, has taken another route, or does not belong here.
}

void Listener::read_hello(Client& client) {
  const std::optional<WireReader> message = client.connection.receive(kLongestHello);
  if (!message) return;
  client.hello = Hello::decode(*message, config_.token);
  if (client.hello.version != kProtocolVersion) return reject(client);
  if (client.hello.to != config_.rank) throw ConnectionError("it wants another rank");
  if (!config_.token.key.verify(message->bytes()) ||
      !config_.token.admits_user(client.connection.socket())) {
    return reject(client);
  }
  client.stage = Client::Stage::deferred;
}

void Listener::screen(Client& client) {
  std::exception_ptr shortage;
  if (!refill_spares())
    shortage =
        std::make_exception_ptr(Error("cannot accept a connection: " + describe_errno(errno)));
  const Admission admission = service_->screen(client.hello, shortage);
  if (admission == Admission::defer) return;
  if (admission == Admission::reject) return reject(client);
  if (client.hello.purpose == Purpose::notice) {
    client.connection = {};
    return service_->on_notice(client.hello);
  }
  const HelloReply reply{HelloReply::Code::accept, config_.info, random_hex(16)};
  const HmacKey session = session_key(config_.token, client.hello, reply);
  client.connection.send(session.sign(reply.encode()));
  client.connection.start_signing(session, /*is_client=*/false);
  client.stage = Client::Stage::confirmation;
  if (client.hello.purpose == Purpose::query) client.expiry = Deadline::after(kLongestQuery);
}

void Listener::reject(Client& client) {
  if (service_->on_rejected(client.hello))
    client.connection.send(HelloReply{HelloReply::Code::reject, config_.info}.encode());
  client.connection = {};
}

void Listener::read_confirmation(Client& client) {
  const bool is_query = client.hello.purpose == Purpose::query;
  std::optional<WireReader> request =
      client.connection.receive(is_query ? config_.longest_request : 0);
  if (!request) return;
  client.stage = Client::Stage::reply;
  if (is_query)
    return client.connection.send(service_->on_query(client.hello, std::move(*request)));
  service_->on_connection(client.hello, client.connection);
  client.connection = {};
}

std::size_t Listener::count_incomplete() const {
  return static_cast<std::size_t>(std::ranges::count_if(clients_, [](const Client& client) {
    return client.connection && client.stage == Client::Stage::hello;
  }));
}

// A client with an incomplete Hello stands in for a spare. False, with errno set, if the process
// has run out of descriptors.
bool Listener::refill_spares() try {
  for (std::size_t held = spares_.size() + count_incomplete(); loans_ == 0 && held < config_.spares;
       ++held) {
    Descriptor spare(::eventfd(0, EFD_CLOEXEC));
    if (!spare) return false;
    spares_.push_back(std::move(spare));
  }
  return true;
} catch (const std::bad_alloc&) {
  errno = ENOMEM;
  return false;
}

Deadline Listener::watch(std::vector<pollfd>& events) const {
  using enum Client::Stage;
  Deadline due = end_of_pause_.value_or(Deadline::never());
  if (service_ == nullptr) return due;
  for (const Client& client : clients_) {
    client.connection.watch(events, client.stage == hello || client.stage == confirmation);
    due = std::min(due, client.expiry);
  }
  if (!is_accepting()) return due;
  for (const Descriptor& socket : sockets_) events.push_back({socket.get(), POLLIN, 0});
  return due;
}

}  // namespace gloo_rocm
