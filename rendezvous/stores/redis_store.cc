#include "rendezvous/stores/redis_store.h"

#include <hiredis/hiredis.h>

#include <map>
#include <new>
#include <type_traits>
#include <vector>

#include "support/destroy.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr const char* kNoRedis = "it is not a Redis server";
constexpr std::size_t kLargestRedisEntry = std::size_t{16} << 20;
constexpr std::size_t kLargestReply = kLargestRedisEntry + 64;

void send_command(StoreSocket server, TlsClient* tls,
                  std::initializer_list<std::string_view> command) {
  std::vector<const char*> words;
  std::vector<std::size_t> sizes;
  for (const std::string_view word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* bytes = nullptr;
  const long long size =
      ::redisFormatCommandArgv(&bytes, static_cast<int>(words.size()), words.data(), sizes.data());
  if (size < 0) throw std::bad_alloc();
  const Owned<char, ::redisFreeCommand> owner(bytes);
  const std::string_view text(bytes, static_cast<std::size_t>(size));
  tls != nullptr ? tls->send(text, server.deadline)
                 : send_all(server.socket, text, server.deadline);
}

RedisReply receive_reply(StoreSocket server, TlsClient* tls) {
  const Owned<redisReader, ::redisReaderFree> reader(::redisReaderCreate());
  if (!reader) throw std::bad_alloc();
  void* parsed = nullptr;
  for (std::size_t total = 0; parsed == nullptr;) {
    const std::string bytes = tls != nullptr ? tls->receive(server.deadline)
                                             : receive_some(server.socket, server.deadline);
    // Accept only strings, errors and integers: for an array, hiredis would allocate whatever
    // length the header gives.
    const bool is_expected = total > 0 || bytes.find_first_of("+-:$") == 0;
    total += bytes.size();
    if (!is_expected || total > kLargestReply ||
        ::redisReaderFeed(reader.get(), bytes.data(), bytes.size()) != REDIS_OK ||
        ::redisReaderGetReply(reader.get(), &parsed) != REDIS_OK) {
      throw ConnectionError(kNoRedis);
    }
  }
  const Owned<redisReply, ::freeReplyObject> reply(static_cast<redisReply*>(parsed));
  return {.is_error = reply->type == REDIS_REPLY_ERROR,
          .text = reply->str != nullptr ? std::string(reply->str, reply->len) : "",
          .integer = reply->integer};
}

// The keys' time to live, in seconds. Redis refuses the largest values, and going through a
// Deadline caps `timeout` at about three centuries.
std::string lifetime_for(milliseconds timeout) {
  const auto start = std::chrono::ceil<std::chrono::seconds>(Deadline::after(timeout).remaining());
  return concat((start + 1min).count());
}

std::unique_ptr<TlsClient> make_tls_client(const RedisStoreUrl& url) {
  if (!url.tls) return nullptr;
  if constexpr (GLOO_ROCM_HAS_TLS) return TlsClient::create(url.server.host, *url.tls);
  throw InvalidArgument(concat("the store ", describe(url),
                               " needs TLS, but gloo_rocm was built without OpenSSL. Build it with "
                               "-DUSE_TCP_OPENSSL_LINK=ON."));
}

class RedisStore final : public ExternalStore {
 public:
  RedisStore(const RedisStoreUrl& url, std::optional<milliseconds> timeout)
      : ExternalStore(
            {.name = describe(url),
             .advice = concat("Check that Redis is running there and listens on that address ",
                              url.tls ? "with TLS" : "without TLS (or use rediss://)",
                              ", and that no firewall blocks the port."),
             .largest_entry = kLargestRedisEntry},
            url.server, timeout),
        url_(url),
        tls_(make_tls_client(url)),
        lifetime_(timeout ? lifetime_for(*timeout) : "") {}

 private:
  void log_in(StoreSocket server) override {
    if (tls_) explain_refusal([&] { tls_->connect(server.socket, server.deadline); });
    if (url_.password) authenticate(server, *url_.password);
    // Only a Redis Cluster rejects a command with keys of two hash slots. So every rank detects a
    // cluster at once, whichever node it has reached, and needs permissions only for its own
    // prefix.
    run_command(server, {"EXISTS", prefixed("gloo_rocm.a"), prefixed("gloo_rocm.b")});
    // A server that has restarted may have lost what the other ranks are waiting for.
    for (const auto& [key, value] : written_) {
      run_command(server, {"SET", prefixed(key), value, "EX", lifetime_, "NX"});
    }
  }

  std::string exchange(StoreSocket server, const StoreRequest& request) override {
    const auto& [verb, key, value] = request;
    if (verb == StoreRequest::Verb::get) return run_command(server, {"GET", prefixed(key)}).text;
    if (verb == StoreRequest::Verb::check)
      return run_command(server, {"EXISTS", prefixed(key)}).integer != 0 ? "1" : "";
    if (verb == StoreRequest::Verb::set) {
      if (lifetime_.empty()) return run_command(server, {"SET", prefixed(key), value}).text;
      run_command(server, {"SET", prefixed(key), value, "EX", lifetime_});
      return written_[key] = value;
    }
    written_.erase(key);
    return run_command(server, {"DEL", prefixed(key)}).text;
  }

  void authenticate(StoreSocket server, const std::string& password) const {
    RedisReply reply = url_.user.empty() ? call(server, {"AUTH", password})
                                         : call(server, {"AUTH", url_.user, password});
    // A server on which AUTH is renamed or disabled quotes the arguments back.
    reply.text = reply.text.substr(0, reply.text.find(", with args"));
    check("AUTH", reply);
  }

  RedisReply run_command(StoreSocket server,
                         std::initializer_list<std::string_view> command) const {
    RedisReply reply = call(server, command);
    check(*command.begin(), reply);
    return reply;
  }

  // In TLS 1.3, a server refuses a client's certificate in reply to the first command.
  RedisReply call(StoreSocket server, std::initializer_list<std::string_view> command) const {
    return explain_refusal([&] { return call_redis(server, command, tls_.get()); });
  }

  template <class Action>
  std::invoke_result_t<Action> explain_refusal(Action action) const {
    try {
      return action();
    } catch (const AuthenticationError& error) {
      throw Error(concat("the store ", describe(url_), " ", error.what(),
                         ". The URL can name the server's CA and this client's certificate: "
                         "rediss://host?cacert=FILE&cert=FILE&key=FILE"));
    }
  }

  void check(std::string_view command, const RedisReply& reply) const {
    if (!reply.is_error) return;
    // These errors pass by themselves, and a ConnectionError is retried. A server that is at
    // maxclients has no error code of its own.
    if (reply.is("LOADING") || reply.is("BUSY") ||
        reply.text.starts_with("ERR max number of clients"))
      throw ConnectionError(reply.text);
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

  std::string prefixed(const std::string& key) const {
    return url_.prefix.empty() ? key : concat(url_.prefix, "/", key);
  }

  RedisStoreUrl url_;
  std::unique_ptr<TlsClient> tls_;              // Null for redis://.
  std::string lifetime_;                        // Empty if the keys never expire.
  std::map<std::string, std::string> written_;  // What this rank has set and not removed.
};

}  // namespace

RedisReply call_redis(StoreSocket server, std::initializer_list<std::string_view> command,
                      TlsClient* tls) {
  send_command(server, tls, command);
  return receive_reply(server, tls);
}

std::unique_ptr<Store> open_redis_store(const RedisStoreUrl& url,
                                        std::optional<milliseconds> timeout) {
  return std::make_unique<RedisStore>(url, timeout);
}

}  // namespace gloo_rocm
