#include "python/backend/callback_order.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <utility>

#include "python/backend/errors.h"
#include "python/backend/interpreter.h"
#include "support/descriptor.h"
#include "support/thread.h"

namespace gloo_rocm::pytorch {
namespace {

thread_local AttachedCallback* running_callback = nullptr;

}  // namespace

struct AttachedCallback::Order {
  std::mutex mutex;
  std::condition_variable has_changed;
  std::map<Position, const AttachedCallback*> unfinished;
  std::uint64_t attached = 0;
  const unsigned generation = ForkLock::generation();  // A forked child may find the mutex locked.
};

AttachedCallback::AttachedCallback(std::uint64_t origin, bool is_awaited)
    : origin_(origin), order_(per_process<Order>()) {
  if (origin == kMessageOrigin) return;
  const std::lock_guard lock(order_->mutex);
  AttachedCallback* outer = running_callback;
  if (outer != nullptr && outer->origin_ != kMessageOrigin) {
    if (is_awaited) origin_ = outer->origin_;
    attacher_ = outer->attacher_;
    position_ = outer->first_position_;
    position_.push_back(outer->attached_within_++);
  } else {
    position_.push_back(order_->attached++);
  }
  first_position_ = position_;
  if (is_awaited) order_->unfinished.emplace(position_, this);
}

void AttachedCallback::run(c10::function_ref<void()> callback,
                           c10::function_ref<void()> before_waiting) {
  before_waiting_ = before_waiting;
  AttachedCallback* const outer = std::exchange(running_callback, this);
  outer_ = outer;
  const auto end = c10::make_scope_exit([this, outer] {
    running_callback = outer;
    leave();
  });
  callback();
}

void AttachedCallback::leave() noexcept {
  if (order_->generation != ForkLock::generation()) return;
  const std::lock_guard lock(order_->mutex);
  has_returned_ = true;
  if (order_->unfinished.erase(position_) > 0) order_->has_changed.notify_all();
}

void AttachedCallback::bring_forward() {
  AttachedCallback* waiter = running_callback;
  if (waiter == nullptr || waiter->origin_ != origin_ || origin_ == kNoGroup) return;
  const std::lock_guard lock(order_->mutex);
  if (position_ < waiter->present() || !order_->unfinished.contains(waiter->position_)) return;
  auto entry = order_->unfinished.extract(position_);
  if (!entry) return;
  entry.key() = position_ = waiter->present();
  ++waiter->attached_within_;
  order_->unfinished.insert(std::move(entry));
  order_->has_changed.notify_all();
}

auto AttachedCallback::present() const -> Position {
  Position position = position_;
  position.push_back(attached_within_);
  return position;
}

CallerTag AttachedCallback::tag_on(std::uint64_t group) {
  const std::uint64_t origin = running_callback ? running_callback->origin_ : kMessageOrigin;
  if (origin == kMessageOrigin) return CallerTag::program;
  return origin == group ? CallerTag::own_callback : CallerTag::foreign_callback;
}

void AttachedCallback::await_all(std::uint64_t origin, std::chrono::milliseconds timeout) {
  if (running_callback != nullptr) return;
  const std::shared_ptr<Order> order = per_process<Order>();
  const auto has_origin = [origin](const auto& entry) { return entry.second->origin_ == origin; };
  const auto have_returned = [&](std::chrono::milliseconds time) {
    std::unique_lock lock(order->mutex);
    return order->has_changed.wait_for(
        lock, time, [&] { return std::ranges::none_of(order->unfinished, has_origin); });
  };
  wait_interruptibly(have_returned, Deadline::after(timeout));
}

void AttachedCallback::await_turn(std::uint64_t group, std::chrono::milliseconds timeout) {
  const AttachedCallback& self = *running_callback;
  const auto has_turn = [&](std::chrono::milliseconds time) {
    std::unique_lock lock(self.order_->mutex);
    return self.order_->has_changed.wait_for(lock, time, [&] { return self.has_turn_on(group); });
  };
  if (has_turn({})) return;
  self.before_waiting_();
  if (wait_interruptibly(has_turn, Deadline::after(timeout))) return;
  throw torch_error("timeout error",
                    c10::str("a callback has waited ", timeout.count(),
                             " ms to start a collective, because a callback that was attached "
                             "earlier has not returned"));
}

// A callback runs within `other` when `other` completes a future that the program has made itself.
bool AttachedCallback::runs_within(const AttachedCallback& other) const {
  return outer_ != nullptr && (outer_ == &other || outer_->runs_within(other));
}

// Chains of different groups may be attached in any order, as long as each keeps to its own group.
bool AttachedCallback::has_turn_on(std::uint64_t group) const {
  const auto conflicts = [&](const auto& entry) {
    const auto& [position, other] = entry;
    const bool is_around = std::ranges::mismatch(position, position_).in1 == position.end();
    if (is_around || runs_within(*other)) return false;
    return (origin_ != kNoGroup && other->origin_ == origin_) ||
           (origin_ != group && other->attacher_ == attacher_);
  };
  return std::none_of(order_->unfinished.begin(), order_->unfinished.lower_bound(present()),
                      conflicts);
}

}  // namespace gloo_rocm::pytorch
