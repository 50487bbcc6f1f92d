#include "rendezvous/stores/redis_store.h"

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "gloo_rocm/error.h"
#include "rendezvous/stores/redis_protocol.h"
#include "rendezvous/stores/remote_store.h"
#include "rendezvous/stores/server_address.h"
#include "support/socket.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

// In seconds. A Deadline ends within three centuries, while Redis refuses the largest timeouts.
std::string lifetime_for(milliseconds timeout) {
  const auto start = std::chrono::ceil<std::chrono::seconds>(Deadline::after(timeout).remaining());
  return concat((start + 1min).count());
}

class RedisStore final : public RemoteStore {
 public:
  RedisStore(const RedisStoreUrl& url, milliseconds timeout)
      : RemoteStore({.name = describe(url),
                     .advice = "Check that Redis is running there and listens on that address "
                               "without TLS, and that no firewall blocks the port.",
                     .largest_entry = redis::kLargestEntry},
                    timeout),
        url_(url),
        lifetime_(lifetime_for(timeout)) {}

 private:
  std::vector<Endpoint> addresses() override { return addresses_of(url_.server); }

  void greet(StoreLine line, const Endpoint& /*endpoint*/) override {
    if (url_.password) log_in(line, *url_.password);
    // Only a cluster objects to keys of two hash slots. So every rank finds out at once, whichever
    // node has its keys, and needs no permission but for the keys under its prefix.
    ask(line, {"EXISTS", full("gloo_rocm.a"), full("gloo_rocm.b")});
    // A server that has restarted may have lost what the other ranks are waiting for.
    for (const auto& [key, value] : written_) {
      ask(line, {"SET", full(key), value, "EX", lifetime_, "NX"});
    }
  }

  void write(StoreLine line, const std::string& key, const std::string& value) override {
    ask(line, {"SET", full(key), value, "EX", lifetime_});
    written_[key] = value;
  }

  std::string read(StoreLine line, const std::string& key) override {
    return ask(line, {"GET", full(key)}).text;
  }

  void erase(StoreLine line, const std::string& key) override {
    written_.erase(key);
    ask(line, {"DEL", full(key)});
  }

  bool look(StoreLine line, const std::string& key, milliseconds /*patience*/) override {
    return ask(line, {"EXISTS", full(key)}).integer != 0;
  }

  void log_in(StoreLine line, const std::string& password) const {
    redis::Reply reply = url_.user.empty() ? redis::call(line, {"AUTH", password})
                                           : redis::call(line, {"AUTH", url_.user, password});
    // A server on which AUTH is renamed or disabled quotes the arguments back.
    reply.text = reply.text.substr(0, reply.text.find(", with args"));
    check("AUTH", reply);
  }

  redis::Reply ask(StoreLine line, std::initializer_list<std::string_view> command) const {
    redis::Reply reply = redis::call(line, command);
    check(*command.begin(), reply);
    return reply;
  }

  void check(std::string_view command, const redis::Reply& reply) const {
    if (!reply.is_error) return;
    // These pass by themselves.
    if (reply.is("LOADING") || reply.is("BUSY")) throw ConnectionError(reply.text);
    for (const char* code : {"CROSSSLOT", "CLUSTERDOWN", "MOVED", "ASK"}) {
      if (!reply.is(code)) continue;
      throw Error(concat("the store ", describe(url_), " is a node of a Redis Cluster (",
                         reply.text,
                         "), which is not supported. Use a server without cluster mode."));
    }
    const bool is_login = reply.is("NOAUTH") || reply.is("WRONGPASS");
    throw Error(concat("the store ", describe(url_), " refused ", command, ": ", reply.text,
                       is_login ? " (The login goes in the URL, percent-encoded: "
                                  "redis://user:password@host or redis://:password@host.)"
                                : ""));
  }

  std::string full(const std::string& key) const {
    return url_.prefix.empty() ? key : concat(url_.prefix, "/", key);
  }

  RedisStoreUrl url_;
  std::string lifetime_;
  std::map<std::string, std::string> written_;  // By this rank, and not removed by it.
};

}  // namespace

std::unique_ptr<Store> open_redis_store(const RedisStoreUrl& url, milliseconds timeout) {
  return std::make_unique<RedisStore>(url, timeout);
}

}  // namespace gloo_rocm
