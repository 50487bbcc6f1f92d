#include "rendezvous/stores/tcp_store.h"

#include <utility>

#include "support/text.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr std::size_t kLargestTcpEntry = std::size_t{16} << 20;
constexpr std::size_t kMostClientsAtOnce = 6;

// How long rank 0 waits for an address in the URL that seems to be another host's: at first, and
// once its own server has answered instead. Behind NAT, its public address may drop its packets.
// The first wait outlasts the second after which TCP and ARP repeat a lost packet.
constexpr milliseconds kFirstHeadStart = 1500ms;
constexpr milliseconds kLaterHeadStart = 50ms;

Token token_of(const StoreAccess& access) {
  Token token("store", access.key.hmac);
  token.needs_same_user = access.key.source == KeySource::same_user;
  return token;
}

[[noreturn]] void explain_rejection(const HelloReply& reply, const std::string& store,
                                    const StoreAccess& access) {
  if (reply.version != kProtocolVersion) {
    throw MismatchError(concat("the store ", store, " speaks version ", reply.version,
                               " of its protocol and this rank version ", kProtocolVersion,
                               ". Run the same release of gloo_rocm on all ranks."));
  }
  WireReader info(reply.info);
  if (const JobId job = JobId::read(info); !job.matches(access.job))
    throw MismatchError(describe_other_job("the store " + store, job, "this rank", access.job) +
                        ".");
  throw MismatchError(describe_other_key(store, info.get<KeySource>(), access.key));
}

class TcpStore final : public RemoteStore {
 public:
  TcpStore(const TcpStoreUrl& url, bool serves, milliseconds timeout, const StoreAccess& access)
      : RemoteStore({.name = describe(url),
                     .advice = "Rank 0 serves it: check that rank 0 is running on that host, and "
                               "that no firewall blocks the port.",
                     .largest_entry = kLargestTcpEntry,
                     .is_another_rank = !serves},
                    timeout),
        url_(url),
        access_(access),
        service_(access) {
    if (serves) listen();
  }

  ~TcpStore() override {
    if (!listener_) return;
    const EventLoop::Lock lock = loop_->lock();
    listener_.reset();
  }

 private:
  // If another rank 0 on this host has the port, the two meet in its store, and find each other.
  void listen() try {
    const std::optional<Endpoint> loopback = loopback_endpoint(url_);
    std::vector<Descriptor> sockets;
    sockets.push_back(loopback ? listen_on(*loopback) : listen_everywhere(url_.port));
    const EventLoop::Lock lock = loop_->lock();
    listener_.emplace(*loop_, std::move(sockets)).serve(service_, service_.config());
  } catch (const Error& error) {
    if (dynamic_cast<const PortInUse*>(&error) != nullptr && is_served_here())
      return become_client();
    throw Error(concat("rank 0 cannot serve the store ", describe(url_), ": ", error.what(),
                       ". Set GLOO_ROCM_STORE to tcp://host:port with a free port, or to "
                       "file:///directory. (Under torchrun, its agent holds MASTER_PORT: leave "
                       "GLOO_ROCM_STORE unset to meet in the agent's store.)"));
  }

  bool is_served_here() try {
    Connector::Target target = tcp_store_query(access_, {StoreRequest::Verb::check, ""});
    target.routes = {loopback_endpoint(url_).value_or(own_loopbacks(url_.port).front())};
    target.deadline = Deadline::after(kFirstHeadStart);
    query(target);
    return true;
  } catch (const ConnectionError&) {
    return false;
  }

  // A second rank 0, on another host, can be noticed only if it goes to the real store. But the URL
  // may as well name this host by an address that NAT gives it, so this rank's own server is next.
  std::vector<Endpoint> routes() const {
    if (const std::optional<Endpoint> loopback = loopback_endpoint(url_)) return {*loopback};
    if (!listener_) return addresses_of(url_);
    std::vector<Endpoint> endpoints = foreign_addresses_of(url_);
    for (const Endpoint& own : own_loopbacks(url_.port)) endpoints.push_back(own);
    return endpoints;
  }

  // The addresses are looked up again only after an error, so that a name server sees few queries.
  std::string execute(const StoreRequest& request, Deadline deadline) override {
    Connector::Target target = tcp_store_query(access_, request);
    target.routes = routes_.empty() ? routes() : std::exchange(routes_, {});
    if (listener_) target.head_start = head_start_;
    target.connect_deadline = connect_deadline(deadline);
    target.deadline = reply_deadline(deadline);
    std::string reply = query(target, deadline);
    routes_ = target.routes;
    return reply;
  }

  // The server drops a client that is slow, which then asks again until `retry_deadline`.
  std::string query(Connector::Target& target, Deadline retry_deadline = Deadline::passed()) {
    for (EventLoop::Lock lock = loop_->lock();; target.hello.nonce = random_hex(16)) {
      Connector connector(*loop_, target);
      connector.finish(lock);
      if (connector.rejection()) explain_rejection(*connector.rejection(), describe(url_), access_);
      const std::optional<Endpoint>& route = connector.accepted_route();
      if (route && route->is_loopback()) head_start_ = kLaterHeadStart;
      if (!route || !connector.was_dropped() || retry_deadline.has_passed())
        return connector.take_reply().bytes();
    }
  }

  const std::shared_ptr<EventLoop> loop_ = per_process<EventLoop>();
  TcpStoreUrl url_;
  StoreAccess access_;
  std::vector<Endpoint> routes_;
  milliseconds head_start_ = kFirstHeadStart;
  TcpStoreService service_;
  std::optional<Listener> listener_;
};

}  // namespace

Connector::Target tcp_store_query(const StoreAccess& access, const StoreRequest& request) {
  WireWriter job;
  access.job.write(job);
  return {.routes = {},
          .token = token_of(access),
          .hello = {.purpose = Purpose::query, .body = job.bytes()},
          .request = WireWriter().put(request.verb).put(request.key).put(request.value).bytes(),
          .longest_reply = kLargestTcpEntry};
}

Listener::Config TcpStoreService::config() const {
  WireWriter info;
  access_.job.write(info);
  return {.token = token_of(access_),
          .info = info.put(access_.key.source).bytes(),
          .longest_request = kLargestTcpEntry + kLongestHello};
}

Listener::Admission TcpStoreService::screen(const Hello& hello,
                                            const std::exception_ptr& /*shortage*/) {
  WireReader body(hello.body);
  const bool belongs = hello.purpose == Purpose::query && JobId::read(body).matches(access_.job);
  return belongs ? Listener::Admission::accept : Listener::Admission::reject;
}

bool TcpStoreService::on_rejected(const Hello& /*hello*/) {
  if (access_.has_rejected != nullptr) *access_.has_rejected = true;
  return true;
}

bool TcpStoreService::has_room(std::size_t pending) const {
  return pending < kMostClientsAtOnce;
}

std::string TcpStoreService::on_query(const Hello& /*hello*/, WireReader request) {
  const auto verb = request.get<StoreRequest::Verb>();
  const std::string key = request.get_string();
  switch (verb) {
    case StoreRequest::Verb::set: values_.insert_or_assign(key, request.get_string()); return {};
    case StoreRequest::Verb::get: return values_.contains(key) ? values_.at(key) : "";
    case StoreRequest::Verb::check: return values_.contains(key) ? "1" : "";
    case StoreRequest::Verb::remove: values_.erase(key); return {};
  }
  throw ConnectionError("an unknown request");
}

std::unique_ptr<Store> open_tcp_store(const TcpStoreUrl& url, bool serves, milliseconds timeout,
                                      const StoreAccess& access) {
  return std::make_unique<TcpStore>(url, serves, timeout, access);
}

}  // namespace gloo_rocm
