// The Redis store of a build without hiredis.
#include "gloo_rocm/error.h"
#include "rendezvous/stores/redis_store.h"
#include "support/text.h"

namespace gloo_rocm {

std::unique_ptr<Store> open_redis_store(const RedisStoreUrl& url,
                                        std::chrono::milliseconds /*timeout*/) {
  throw InvalidArgument(concat("the store ", describe(url),
                               " needs Redis support, which this gloo_rocm was built without. "
                               "Install hiredis and configure it with -DUSE_REDIS=ON."));
}

}  // namespace gloo_rocm
