// A store in a Redis server.
#pragma once

#include <memory>
#include <string>

#include "gloo/compat/polled_store.h"
#include "gloo/config.h"

#if !GLOO_USE_REDIS
#error "This build of gloo_rocm has no Redis store. Build it with -DUSE_REDIS=ON."
#endif

namespace gloo {
namespace rendezvous {

class RedisStore : public compat::PolledStore {
 public:
  /// Throws IoException if the server cannot be reached.
  explicit RedisStore(const std::string& host, int port = 6379)
      : PolledStore(compat::open_redis(host, port)) {}
};

}  // namespace rendezvous
}  // namespace gloo
