#include "rendezvous/stores/tcp_store.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gloo_rocm/error.h"
#include "rendezvous/stores/remote_store.h"
#include "rendezvous/stores/server_address.h"
#include "rendezvous/stores/tcp_store_protocol.h"
#include "rendezvous/stores/tcp_store_server.h"
#include "support/host.h"
#include "support/socket.h"
#include "support/socket_owner.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using tcp_store::Dialogue;
using tcp_store::Hello;
using tcp_store::Reply;
using tcp_store::Request;
using tcp_store::Verb;

// Behind NAT, rank 0's own public address may drop its packets, and the group waits meanwhile.
constexpr milliseconds kTurnOfRank0 = 500ms;

Dialogue exchange_greetings(StoreLine line, const TcpStoreUrl& url, const Admission& admission) {
  const Seal& seal = admission.key.seal;
  const Hello own{.nonce = random_hex(16), .job = admission.job};
  send_message(line.socket, tcp_store::seal_of_hellos(seal).close(own.encode()), line.deadline);
  const WireReader answer = receive_message(line.socket, tcp_store::kMaxGreeting, line.deadline);
  const Hello server = Hello::decode(answer);
  if (server.version != tcp_store::kVersion) {
    throw MismatchError(concat("the store ", describe(url), " speaks version ", server.version,
                               " of its protocol and this rank version ", tcp_store::kVersion,
                               ". Run the same release of gloo_rocm on all ranks."));
  }
  if (!server.job.matches(own.job)) {
    throw MismatchError(
        describe_other_job("the store " + describe(url), server.job, "this rank", own.job) + ".");
  }
  Dialogue dialogue(seal, own, server);
  if (server.nonce.empty() || !dialogue.accepts(answer) ||
      (admission.key.source == KeySource::same_user && !is_peer_own_user(line.socket))) {
    throw MismatchError(describe_other_key(describe(url), server.key_source, admission.key));
  }
  return dialogue;
}

bool is_served_here(const TcpStoreUrl& url, const Admission& admission) {
  try {
    const Deadline deadline = Deadline::after(kTurnOfRank0);
    const Descriptor socket =
        connect_to(loopback_endpoint(url).value_or(own_loopbacks(url.port).front()), deadline);
    exchange_greetings({socket.get(), deadline}, url, admission);
    return true;
  } catch (const ConnectionError&) {
    return false;
  }
}

// None if another rank 0 on this host has the port. The two then meet in its store, and find out.
Descriptor listen_for(const TcpStoreUrl& url, const Admission& admission) {
  try {
    const std::optional<Endpoint> loopback = loopback_endpoint(url);
    return loopback ? listen_on(*loopback) : listen_everywhere(url.port);
  } catch (const Error& error) {
    if (dynamic_cast<const PortInUse*>(&error) != nullptr && is_served_here(url, admission))
      return {};
    throw Error(concat("rank 0 cannot serve the store ", describe(url), ": ", error.what(),
                       ". Set GLOO_ROCM_STORE to tcp://host:port with a free port, or to "
                       "file:///directory. (Under torchrun, its agent holds MASTER_PORT: leave "
                       "GLOO_ROCM_STORE unset to meet in the agent's store.)"));
  }
}

bool is_listening(const Endpoint& endpoint) {
  try {
    connect_to(endpoint, Deadline::after(50ms));
    return true;
  } catch (const ConnectionError&) {
    return false;
  }
}

class TcpStore final : public RemoteStore {
 public:
  TcpStore(TcpStoreUrl url, Descriptor listener, milliseconds timeout, Admission admission)
      : RemoteStore(server_at(url, static_cast<bool>(listener)), timeout),
        url_(std::move(url)),
        admission_(std::move(admission)) {
    if (listener) own_server_.emplace(std::move(listener), admission_);
  }

 private:
  static Server server_at(const TcpStoreUrl& url, bool serves) {
    Server server{.name = describe(url),
                  .advice =
                      "Rank 0 serves it: check that rank 0 is running on that host, and that "
                      "no firewall blocks the port.",
                  .largest_entry = tcp_store::kMaxEntry,
                  .is_another_rank = !serves,
                  .takes_turns = true};
    if (serves) server.longest_turn = kTurnOfRank0;
    return server;
  }

  std::vector<Endpoint> addresses() override {
    if (const std::optional<Endpoint> loopback = loopback_endpoint(url_)) return {*loopback};
    if (!own_server_) return addresses_of(url_);
    // A second rank 0, on another host, can be noticed only if it goes to the real store. But the
    // URL may as well name this host by an address that NAT gives it, so our own server is next.
    std::vector<Endpoint> endpoints = foreign_ = foreign_addresses_of(url_);
    for (const Endpoint& own : own_loopbacks(url_.port)) endpoints.push_back(own);
    return endpoints;
  }

  void greet(StoreLine line, const Endpoint& endpoint) override {
    is_on_own_server_ = own_server_ && endpoint.is_loopback();
    dialogue_ = exchange_greetings(line, url_, admission_);
  }

  void write(StoreLine line, const std::string& key, const std::string& value) override {
    ask(line, {Verb::set, key, value});
  }

  std::string read(StoreLine line, const std::string& key) override {
    return ask(line, {Verb::get, key}).value;
  }

  void erase(StoreLine line, const std::string& key) override { ask(line, {Verb::remove, key}); }

  bool look(StoreLine line, const std::string& key, milliseconds patience) override {
    // The real store may have started later than this one. Connecting again leads to it.
    if (is_on_own_server_ && std::ranges::any_of(foreign_, is_listening)) {
      throw ConnectionError("another rank 0 serves the store");
    }
    return ask(line, {Verb::wait, key, "", patience}).found;
  }

  Reply ask(StoreLine line, const Request& request) {
    send_message(line.socket, dialogue_.close(request.encode()), line.deadline);
    return Reply::decode(
        dialogue_.open(receive_message(line.socket, tcp_store::kMaxMessage, line.deadline)));
  }

  TcpStoreUrl url_;
  Admission admission_;
  Dialogue dialogue_;  // On the latest connection.
  std::optional<TcpStoreServer> own_server_;
  std::vector<Endpoint> foreign_;  // The addresses in the URL that are not this host's.
  bool is_on_own_server_ = false;
};

}  // namespace

std::unique_ptr<Store> open_tcp_store(const TcpStoreUrl& url, bool serves, milliseconds timeout,
                                      const Admission& admission) {
  return std::make_unique<TcpStore>(url, serves ? listen_for(url, admission) : Descriptor(),
                                    timeout, admission);
}

}  // namespace gloo_rocm
