// The connection behind Gloo's RedisStore. Unlike the core's own Redis store, it takes each key
// only once, its keys never expire, and it fails at once if the server cannot be reached.

#include <hiredis/hiredis.h>

#include <initializer_list>
#include <mutex>
#include <string_view>

#include "gloo/rendezvous/redis_store.h"
#include "support/socket.h"

namespace gloo::compat {
namespace {

class RedisBackend final : public StoreBackend {
 public:
  RedisBackend(const std::string& host, int port) : name_(MakeString(host, ":", port)) {
    GLOO_ENFORCE(port > 0 && port < 65536, "The port of the Redis server is ", port, ".");
    constexpr timeval kRedisTimeout{.tv_sec = 30, .tv_usec = 0};
    connection_.reset(redisConnectWithTimeout(host.c_str(), port, kRedisTimeout));
    if (!connection_) throw std::bad_alloc();
    if (connection_->err != 0 || redisSetTimeout(connection_.get(), kRedisTimeout) != REDIS_OK)
      fail(connection_->errstr);
    gloo_rocm::keep_alive(connection_->fd);
  }

  bool put(const std::string& key, const std::vector<char>& value) override {
    return ask({"SETNX", key, {value.begin(), value.end()}})->integer != 0;
  }

  bool has(const std::string& key) override { return ask({"EXISTS", key})->integer != 0; }

  std::vector<char> get(const std::string& key) override {
    const Reply reply = ask({"GET", key});
    return {reply->str, reply->str + reply->len};
  }

 private:
  using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

  Reply ask(std::initializer_list<std::string_view> command) {
    std::vector<const char*> words;
    std::vector<std::size_t> sizes;
    for (const std::string_view word : command) {
      words.push_back(word.empty() ? "" : word.data());
      sizes.push_back(word.size());
    }
    const std::lock_guard lock(mutex_);
    void* answer = redisCommandArgv(connection_.get(), static_cast<int>(words.size()), words.data(),
                                    sizes.data());
    Reply reply(static_cast<redisReply*>(answer), freeReplyObject);
    if (!reply) fail(connection_->errstr);
    if (reply->type == REDIS_REPLY_ERROR) fail(reply->str);
    return reply;
  }

  [[noreturn]] void fail(const char* cause) const {
    throw IoException(MakeString("cannot use the Redis server at ", name_, ": ", cause));
  }

  std::string name_;
  std::mutex mutex_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> connection_{nullptr, redisFree};
};

}  // namespace

std::shared_ptr<StoreBackend> open_redis(const std::string& host, int port) {
  return std::make_shared<RedisBackend>(host, port);
}

}  // namespace gloo::compat
