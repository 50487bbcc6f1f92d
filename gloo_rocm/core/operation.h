// A call whose arguments have been checked, from when it is started until it ends.
#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "gloo_rocm/buffer.h"
#include "gloo_rocm/core/call_header.h"
#include "gloo_rocm/core/device.h"
#include "gloo_rocm/core/pending_buffers.h"
#include "gloo_rocm/plan/layout.h"
#include "gloo_rocm/plan/selection.h"
#include "gloo_rocm/reduction.h"
#include "gloo_rocm/work.h"

namespace gloo_rocm {

class Continuation;

/// Whom a call that times out has waited for, if not for a rank.
inline constexpr const char* kWaitsForGpu = "its GPU, where earlier work may still be running";

inline Extent extent_of(const Buffer& buffer) {
  return {static_cast<std::byte*>(buffer.data()), buffer.count() * size_of(buffer.type())};
}

struct Operation {
  std::chrono::milliseconds timeout{};

  /// The GPU that does the work; null if the call has no device memory.
  std::shared_ptr<Device> device;

  /// The work that was on the caller's streams when it started the call, and has not been seen to
  /// end.
  std::vector<std::shared_ptr<StreamMark>> marks;

  /// Set unless the caller drives the engine itself until the end. It owns this operation.
  std::shared_ptr<detail::Completion> completion;

  /// Of a split. It holds the result, so the completion takes it over at the end.
  std::shared_ptr<Continuation> continuation;

  /// Set if the call is asynchronous, or any other is pending.
  PendingBuffers::Claim claim;

  bool is_done = false;
  int sender = -1;  ///< Of a message that was received.
  std::exception_ptr error;

  // The host waits for the caller's work, and no stream of the library's does. So if that work
  // never ends, the call times out with nothing queued that could touch the buffers later.
  bool are_buffers_ready() {
    while (!marks.empty() && marks.back()->has_passed()) marks.pop_back();
    return marks.empty();
  }

  /// Whether some thread is waiting for its end.
  bool is_awaited() const;

  /// The last that the engine does with it.
  void finish(const std::exception_ptr& failure = nullptr) noexcept;
};

struct CollectiveCall : Operation {
  CallHeader header;  ///< It gets its sequence number when its turn comes.

  /// How many calls were refused between the last one with its tag and this.
  std::uint32_t refused_before = 0;
  std::uint64_t tag = 0;

  CallTraits traits;
  Reduction reduction;
  Layout layout;
  bool is_in_place = false;  ///< For PlanArgs.

  /// Of a fused call, or the replicas. They take the place of `layout`.
  std::vector<Buffer> tensors;
};

/// A send or a receive.
struct P2pCall : Operation {
  bool is_send = false;
  int peer = 0;  ///< Or kAnyRank.
  std::uint64_t tag = 0;
  Extent extent;
  DataType type = DataType::uint8;

  // For the mailbox.
  std::list<P2pCall*>::iterator place;
  Deadline overdue = Deadline::never();
  std::optional<Clock::time_point> began;  ///< Only if it is traced or logged.
};

}  // namespace gloo_rocm
