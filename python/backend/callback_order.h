// Gives the collectives that callbacks start one order on all ranks.
//
// When a callback runs is a matter of timing: at once if its future is complete, and otherwise
// whenever that completes. But all ranks attach their callbacks in one order. So a callback's
// collectives have a tag, which sets them apart from the program's other collectives, and each
// collective waits until the callbacks that were attached earlier have returned.
#pragma once

#include <c10/util/FunctionRef.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

namespace gloo_rocm::pytorch {

/// The tags of collectives: outside callbacks, in callbacks that stem from a call of the same
/// group, and in other callbacks.
enum class CallerTag : std::uint8_t { program, own_callback, foreign_callback };
inline constexpr std::size_t kCallerTags = 3;

/// A callback's origin is the id of the group whose collective its future stems from, or one of
/// these constants. A message is not common to all ranks, so the collectives that its callback
/// starts count as the program's.
inline constexpr std::uint64_t kMessageOrigin = 0;
inline constexpr std::uint64_t kNoGroup = UINT64_MAX;

/// The future of a queued call is complete on all ranks, so its callbacks run where they are
/// attached, and need no place in the order.
inline constexpr std::uint64_t kQueuedOrigin = UINT64_MAX - 1;

/// A callback's place in the order, from when it is attached until it has run.
class AttachedCallback {
 public:
  /// Later callbacks wait for this callback only if it `is_awaited`.
  AttachedCallback(std::uint64_t origin, bool is_awaited);
  AttachedCallback(const AttachedCallback&) = delete;
  AttachedCallback& operator=(const AttachedCallback&) = delete;
  ~AttachedCallback() { leave(); }

  /// `before_waiting` is called whenever the callback is about to wait for its turn.
  void run(c10::function_ref<void()> callback, c10::function_ref<void()> before_waiting);

  /// For a thread that is about to wait for this callback. If that thread is in an earlier callback
  /// with the same origin, this callback moves to that point of the earlier callback. It cannot
  /// have started a collective yet, so all ranks come to the same order.
  void bring_forward();

  bool has_returned() const { return has_returned_; }

  /// The tag of a collective that this thread starts on `group`.
  static CallerTag tag_on(std::uint64_t group);

  /// Waits until this thread may start a collective on `group`. Throws at the timeout.
  static void await_turn(std::uint64_t group, std::chrono::milliseconds timeout);

  /// Waits until all callbacks with this origin have returned, or the time has run out. Within a
  /// callback it does not wait.
  static void await_all(std::uint64_t origin, std::chrono::milliseconds timeout);

 private:
  struct Order;

  // A callback that is attached within another is ordered at that point of the outer callback.
  using Position = std::vector<std::uint64_t>;

  Position present() const;
  bool has_turn_on(std::uint64_t group) const;
  bool runs_within(const AttachedCallback& other) const;
  void leave() noexcept;

  std::uint64_t origin_;
  std::thread::id attacher_ = std::this_thread::get_id();
  const std::shared_ptr<Order> order_;
  Position position_;
  Position first_position_;  // The base of its inner callbacks, even after bring_forward().
  std::atomic<bool> has_returned_ = false;
  std::uint64_t attached_within_ = 0;

  // Valid while the callback runs.
  const AttachedCallback* outer_ = nullptr;
  c10::function_ref<void()> before_waiting_;
};

}  // namespace gloo_rocm::pytorch
