#include "python/backend/callback_order.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <utility>

#include "python/backend/errors.h"
#include "python/backend/interpreter.h"
#include "support/thread.h"

namespace gloo_rocm::pytorch {
namespace {

thread_local AttachedCallback* running_callback = nullptr;

}  // namespace

struct AttachedCallback::Order {
  std::mutex mutex;
  std::condition_variable has_shrunk;
  std::map<Position, const AttachedCallback*> unfinished;
  std::uint64_t attached = 0;
};

AttachedCallback::AttachedCallback(std::uint64_t origin) : origin_(origin) {
  if (origin == 0) return;
  order_ = per_process<Order>();
  const std::lock_guard lock(order_->mutex);
  AttachedCallback* outer = running_callback;
  if (outer != nullptr) {
    origin_ = outer->origin_;
    attacher_ = outer->attacher_;
    position_ = outer->position_;
  }
  position_.push_back(outer != nullptr ? outer->attached_within_++ : order_->attached++);
  order_->unfinished.emplace(position_, this);
}

void AttachedCallback::run(c10::function_ref<void()> callback) {
  const auto end = c10::make_scope_exit(
      [this, outer = std::exchange(running_callback, order_ ? this : nullptr)] {
        running_callback = outer;
        leave();
      });
  callback();
}

void AttachedCallback::leave() noexcept {
  const std::shared_ptr<Order> order = std::move(order_);
  if (!order) return;
  const std::lock_guard lock(order->mutex);
  order->unfinished.erase(position_);
  order->has_shrunk.notify_all();
}

CallerTag AttachedCallback::tag_on(std::uint64_t group) {
  if (running_callback == nullptr) return CallerTag::program;
  return running_callback->origin_ == group ? CallerTag::own_callback : CallerTag::foreign_callback;
}

void AttachedCallback::await_turn(std::uint64_t group, std::chrono::milliseconds timeout) {
  const AttachedCallback* self = running_callback;
  if (self == nullptr) return;
  const auto has_turn = [&](std::chrono::milliseconds time) {
    std::unique_lock lock(self->order_->mutex);
    return self->order_->has_shrunk.wait_for(lock, time, [&] { return self->has_turn_on(group); });
  };
  if (wait_interruptibly(has_turn, Deadline::after(timeout))) return;
  throw torch_error("timeout error",
                    c10::str("a callback has waited ", timeout.count(),
                             " ms to start a collective, because a callback that was attached "
                             "earlier has not returned"));
}

// Chains of different groups may be attached in any order, as long as each keeps to its own group.
bool AttachedCallback::has_turn_on(std::uint64_t group) const {
  Position now = position_;
  now.push_back(attached_within_);
  const auto is_in_the_way = [&](const auto& entry) {
    const auto& [position, other] = entry;
    const bool is_around = std::ranges::mismatch(position, position_).in1 == position.end();
    return !is_around &&
           (other->origin_ == origin_ || (origin_ != group && other->attacher_ == attacher_));
  };
  return std::none_of(order_->unfinished.begin(), order_->unfinished.lower_bound(now),
                      is_in_the_way);
}

}  // namespace gloo_rocm::pytorch
