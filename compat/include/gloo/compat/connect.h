// The one function behind every way of connecting a context.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "gloo/compat/chrono.h"
#include "gloo/compat/export.h"
#include "gloo/transport/device.h"

namespace gloo {
namespace compat {

/// How the group's unique id, a few hundred bytes, gets from rank 0 to the other ranks. Rank 0
/// calls `publish` once, and each other rank calls `fetch` once. A group of one calls neither.
struct BootstrapCallbacks {
  std::function<void(const std::vector<char>&)> publish;
  std::function<std::vector<char>()> fetch;

  /// Whether the two functions own all that they use, and so may be called after connect() has
  /// returned.
  bool may_be_deferred;
};

/// Publishes and fetches through a function that gives all ranks the bytes of rank 0.
inline BootstrapCallbacks bootstrap_by_broadcast(
    const std::function<void(void*, std::size_t)>& broadcast) {
  const auto share = [broadcast](std::vector<char> value) {
    std::size_t bytes = value.size();
    broadcast(&bytes, sizeof bytes);
    value.resize(bytes);
    broadcast(value.data(), bytes);
    return value;
  };
  return {share, [share] { return share({}); }, false};
}

/// Throws IoException if the group does not form.
GLOO_COMPAT_API std::shared_ptr<transport::Context> connect(
    int rank, int size, std::chrono::milliseconds timeout,
    const std::shared_ptr<transport::Device>& device, BootstrapCallbacks callbacks);

/// A group of one, which needs no device.
GLOO_COMPAT_API std::shared_ptr<transport::Context> connect_alone();

}  // namespace compat
}  // namespace gloo
