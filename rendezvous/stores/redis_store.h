// A store in a Redis server, which outlives the job and may serve many jobs at once. hiredis
// encodes the commands and parses the replies, but is not given the socket: its writes can raise
// SIGPIPE, and its timeouts bound each system call rather than the exchange. So rediss:// needs
// OpenSSL, but no TLS in hiredis.
#pragma once

#include <initializer_list>
#include <memory>
#include <string_view>

#include "rendezvous/stores/remote_store.h"
#include "transport/tls/client.h"

namespace gloo_rocm {

/// The store's keys expire a minute after `timeout`, if there is one.
std::unique_ptr<Store> open_redis_store(const RedisStoreUrl& url,
                                        std::optional<std::chrono::milliseconds> timeout);

struct RedisReply {
  bool is_error = false;
  std::string text{};  ///< Of a string, a status or an error.
  long long integer = 0;

  /// Whether it is an error that starts with the word `code`.
  bool is(std::string_view code) const {
    return is_error && text.substr(0, text.find(' ')) == code;
  }
};

/// For commands that do not return an array. Throws ConnectionError if no such reply comes.
RedisReply call_redis(StoreSocket server, std::initializer_list<std::string_view> command,
                      TlsClient* tls = nullptr);

}  // namespace gloo_rocm
