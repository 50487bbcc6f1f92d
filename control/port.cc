#include "control/port.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <tuple>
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

// How long a service without room holds up the clients of other services.
constexpr auto kPatience = 50ms;

}  // namespace

Port::Port(EventLoop& loop, std::vector<Descriptor> sockets)
    : Handler(loop), sockets_(std::move(sockets)) {
  for (const Descriptor& socket : sockets_) defer_accepts(socket.get());
  if (!refill_spares()) throw_system_error("cannot make room for connections");
}

void Port::add(Descriptor socket) {
  defer_accepts(socket.get());
  sockets_.push_back(std::move(socket));
  wake();
}

void Port::bind(Binding& binding, Service* service, Config config) {
  const std::pair key(config.token.id, config.rank);
  const auto [first, last] = bindings_.equal_range(key);
  if (std::none_of(first, last, [&](const auto& entry) { return entry.second == &binding; })) {
    unbind(binding);
    bindings_.emplace(key, &binding);
  }
  wanted_spares_ = std::max(wanted_spares_, config.spares);
  binding = {service, std::move(config)};
  refill_spares();
  wake();
}

// The id is moved, because a copy could fail.
void Port::unbind(Binding& binding) noexcept {
  const auto [first, last] =
      bindings_.equal_range({std::move(binding.config.token.id), binding.config.rank});
  const auto own =
      std::find_if(first, last, [&](const auto& entry) { return entry.second == &binding; });
  if (own != last) bindings_.erase(own);
  if (latest_ == &binding) latest_ = nullptr;
  clients_.remove_if([&](const Client& client) { return client.binding == &binding; });
  wake();
}

void Port::for_each_unconfirmed(const Binding& binding, Purpose purpose,
                                const std::function<void(const Hello&, Connection&)>& visit) {
  for (Client& client : clients_) {
    if (client.connection && client.binding == &binding &&
        client.stage == Client::Stage::confirmation && client.hello.purpose == purpose) {
      visit(client.hello, client.connection);
    }
  }
}

std::shared_ptr<void> Port::lend_spares() {
  std::vector<Descriptor> trial;
  while (trial.size() < wanted_spares_ && trial.emplace_back(::eventfd(0, EFD_CLOEXEC))) continue;
  if (trial.back()) return nullptr;
  ++loans_;
  spares_.clear();
  return {this, [](Port* self) {
            --self->loans_;
            self->refill_spares();
            self->wake();
          }};
}

void Port::advance() noexcept {
  if (end_of_pause_ && end_of_pause_->has_passed()) end_of_pause_.reset();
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
  is_watching_sockets_ = is_accepting();
}

bool Port::has_room(const Binding& binding) const {
  const auto pending = std::ranges::count(clients_, &binding, &Client::binding);
  return binding.service == nullptr || binding.service->has_room(static_cast<std::size_t>(pending));
}

bool Port::is_accepting() {
  if (loans_ > 0 || end_of_pause_ || bindings_.empty()) return false;
  if (latest_ == nullptr || has_room(*latest_)) {
    end_of_patience_.reset();
    return true;
  }
  if (bindings_.size() == 1) return false;
  if (!end_of_patience_) end_of_patience_ = Deadline::after(kPatience);
  return end_of_patience_->has_passed();
}

// The client that has been slowest with its Hello makes room. If it is a rank, it connects again.
void Port::accept_from(const Descriptor& socket) {
  refill_spares();
  if (count_incomplete() == kMostIncomplete) {
    const auto oldest = std::ranges::find(clients_, Client::Stage::hello, &Client::stage);
    ask_to_retry(*oldest);
    if (oldest->connection.flush()) clients_.erase(oldest);
  } else if (!spares_.empty()) {
    spares_.pop_back();
  }
  Client& client = clients_.emplace_back(Client{Connection(accept_waiting(socket.get()))});
  if (client.connection) step(client);
  if (!client.connection) clients_.pop_back();
}

// Leaves a client without a connection once the port is done with it.
void Port::step(Client& client) try {
  using enum Client::Stage;
  if (client.stage == hello) read_hello(client);
  if (client.is_held()) return;
  if (client.stage == confirmation) read_confirmation(client);
  if (client.stage == deferred) screen(client);
  if ((client.stage == reply && client.connection.flush()) || client.expiry.has_passed())
    client.connection = {};
} catch (const std::exception&) {
  client.connection = {};  // It has gone, has taken another route, or does not belong here.
}

void Port::read_hello(Client& client) {
  const std::optional<WireReader> message = client.connection.receive(kLongestHello);
  if (!message) return;
  std::string token_id;
  std::tie(client.hello, token_id) = Hello::decode(*message);
  if (client.hello.version != kProtocolVersion) {
    for (const auto& [key, binding] : bindings_) reject(client, *binding);
  }
  const auto found = bindings_.find({token_id, client.hello.to});
  if (!client.connection || found == bindings_.end())
    throw ConnectionError("it wants another rank");
  Binding& binding = *found->second;
  const Token& token = binding.config.token;
  if (!token.key.verify(message->bytes()) || !token.admits_user(client.connection.socket())) {
    reject(client, binding);
    throw ConnectionError("it has another key");
  }
  latest_ = &binding;
  if (bindings_.size() > 1 && !has_room(binding)) return ask_to_retry(client);
  client.binding = &binding;
  client.stage = Client::Stage::deferred;
}

void Port::screen(Client& client) {
  std::exception_ptr shortage;
  if (!refill_spares())
    shortage =
        std::make_exception_ptr(Error("cannot accept a connection: " + describe_errno(errno)));
  auto& [service, config] = *client.binding;
  const Admission admission = service->screen(client.hello, shortage);
  if (admission == Admission::defer) return;
  if (admission == Admission::reject) {
    reject(client, *client.binding);
    throw ConnectionError("it is rejected");
  }
  if (client.hello.purpose == Purpose::notice) {
    client.connection = {};
    return service->on_notice(client.hello);
  }
  const HelloReply reply{HelloReply::Code::accept, config.info, random_hex(16)};
  const HmacKey session = session_key(config.token, client.hello, reply);
  client.connection.send(session.sign(reply.encode()));
  client.connection.start_signing(session, /*is_client=*/false);
  client.stage = Client::Stage::confirmation;
  if (client.hello.purpose == Purpose::query) client.expiry = Deadline::after(kLongestQuery);
}

void Port::ask_to_retry(Client& client) {
  client.connection.send(HelloReply{HelloReply::Code::retry}.encode());
  client.stage = Client::Stage::reply;
  client.expiry = Deadline::after(kLongestQuery);
}

// Tells the client, if the service wants that.
void Port::reject(Client& client, const Binding& binding) {
  if (!client.connection || binding.service == nullptr ||
      !binding.service->on_rejected(client.hello)) {
    return;
  }
  client.connection.send(HelloReply{HelloReply::Code::reject, binding.config.info}.encode());
  client.connection = {};
}

void Port::read_confirmation(Client& client) {
  auto& [service, config] = *client.binding;
  const bool is_query = client.hello.purpose == Purpose::query;
  std::optional<WireReader> request =
      client.connection.receive(is_query ? config.longest_request : 0);
  if (!request) return;
  client.stage = Client::Stage::reply;
  if (is_query) return client.connection.send(service->on_query(client.hello, std::move(*request)));
  service->on_connection(client.hello, client.connection);
  client.connection = {};
}

std::size_t Port::count_incomplete() const {
  return static_cast<std::size_t>(std::ranges::count_if(clients_, [](const Client& client) {
    return client.connection && client.stage == Client::Stage::hello;
  }));
}

// A client with an incomplete Hello stands in for a spare. False, with errno set, if the process
// has run out of descriptors.
bool Port::refill_spares() try {
  for (std::size_t held = spares_.size() + count_incomplete(); loans_ == 0 && held < wanted_spares_;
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

Deadline Port::watch(std::vector<pollfd>& events) const {
  using enum Client::Stage;
  Deadline due = end_of_pause_.value_or(Deadline::never());
  for (const Client& client : clients_) {
    if (client.is_held()) continue;
    client.connection.watch(events, client.stage == hello || client.stage == confirmation);
    due = std::min(due, client.expiry);
  }
  if (!is_watching_sockets_)
    return end_of_patience_ && !end_of_patience_->has_passed() ? std::min(due, *end_of_patience_)
                                                               : due;
  for (const Descriptor& socket : sockets_) events.push_back({socket.get(), POLLIN, 0});
  return due;
}

}  // namespace gloo_rocm
