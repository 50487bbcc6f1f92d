// The set-up that a communicator's first enqueued collective does. The ranks exchange their
// windows, map them, and try them out. If any of that fails on any rank, all go through the proxy.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "gloo_rocm/group/connections.h"
#include "gloo_rocm/stream/launcher.h"

namespace gloo_rocm {

/// How the set-up waits. Both throw the communicator's error.
struct SetupWaits {
  /// A blocking allgather on the host, in place.
  std::function<void(std::span<std::byte> all)> allgather;

  /// Returns once the condition holds, within the call's timeout.
  std::function<void(const std::function<bool()>& condition)> await_gpu;
};

struct QueueSetup {
  std::unique_ptr<Neighbourhood> neighbourhood;
  QueueState* state;
};

QueueSetup set_up_queue(const Connections& connections, QueueDevice& device, PinnedArena& arena,
                        const SetupWaits& waits);

/// Makes this rank's streams pass all the gates of its neighbours, or heed them again.
void set_gates_open(const Neighbourhood& neighbourhood, bool is_open);

}  // namespace gloo_rocm
