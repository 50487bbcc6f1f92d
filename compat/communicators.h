// The communicators behind one context.
#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "gloo_rocm/communicator.h"

namespace gloo::compat {

/// Messages have a communicator of their own. On the communicator of the collectives, a pending
/// receive would keep the progress thread between a caller and its links. It would also fail, when
/// the last peer leaves, a collective that could still end.
class Communicators {
 public:
  Communicators(gloo_rocm::UniqueIdBroadcast& broadcast, const gloo_rocm::Options& options)
      : collectives(broadcast, options), messages(collectives.split(0)) {}

  void abort(std::string_view reason) {
    collectives.abort(reason);
    messages.abort(reason);
    const std::lock_guard lock(mutex_);
    why_aborted_ = reason;
    for (gloo_rocm::Communicator& each : dedicated_) each.abort(reason);
  }

  /// A collective. The result lasts as long as this object, and abort() covers it.
  gloo_rocm::Communicator& add_communicator(const gloo_rocm::CallOptions& options) {
    gloo_rocm::Communicator added = collectives.split(0, 0, options);
    const std::lock_guard lock(mutex_);
    if (why_aborted_) added.abort(*why_aborted_);
    return dedicated_.emplace_back(std::move(added));
  }

  gloo_rocm::Communicator collectives;
  gloo_rocm::Communicator messages;

 private:
  std::mutex mutex_;
  std::optional<std::string> why_aborted_;
  std::list<gloo_rocm::Communicator> dedicated_;
};

inline constexpr const char* kIsClosed = "the context has been closed";

}  // namespace gloo::compat
