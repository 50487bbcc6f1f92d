// A store in a Redis server, which outlives the job and may serve many at once.
#pragma once

#include <chrono>
#include <memory>

#include "gloo_rocm/store.h"
#include "rendezvous/stores/store_url.h"

namespace gloo_rocm {

/// Its keys expire a minute after `timeout`. Throws InvalidArgument in a build without hiredis.
std::unique_ptr<Store> open_redis_store(const RedisStoreUrl& url,
                                        std::chrono::milliseconds timeout);

}  // namespace gloo_rocm
