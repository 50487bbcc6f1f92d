// Objects that are costly to make, and are therefore leased again and again.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <list>
#include <memory>
#include <mutex>

namespace gloo_rocm {

/// Thread-safe, and must outlive its leases. The GPU may still be using an object that a failed
/// call returns. Such an object is set aside until its `is_reusable()`, which must not throw, is
/// true.
template <class T>
class FreeList {
 public:
  /// Null if `limit` objects exist and none is free. Otherwise it may call `add`, outside the lock,
  /// with an empty std::list<T> in which to construct one object.
  template <class Add>
  std::shared_ptr<T> lease(std::size_t limit, Add add) {
    std::unique_lock lock(mutex_);
    if (free_.empty()) reclaim();
    if (free_.empty()) {
      if (count_ >= limit) return nullptr;
      ++count_;
      lock.unlock();
      std::list<T> made;
      try {
        add(made);
      } catch (const std::exception&) {
        lock.lock();
        --count_;
        throw;
      }
      lock.lock();
      free_.splice(free_.begin(), made);
    }
    const auto item = free_.begin();
    leased_.splice(leased_.begin(), free_, item);
    lock.unlock();
    return {&*item, [this, item](T* /*item*/) {
              const bool is_reusable = item->is_reusable();
              const std::lock_guard relock(mutex_);
              std::list<T>& place = is_reusable ? free_ : set_aside_;
              place.splice(place.begin(), leased_, item);
            }};
  }

  /// Whether the GPU has yet to finish with an object that a failed call has returned.
  bool is_stuck() {
    const std::lock_guard lock(mutex_);
    reclaim();
    return !set_aside_.empty();
  }

 private:
  void reclaim() {
    for (auto next = set_aside_.begin(); next != set_aside_.end();) {
      const auto item = next++;
      if (item->is_reusable()) free_.splice(free_.begin(), set_aside_, item);
    }
  }

  std::mutex mutex_;
  // Splicing an object from list to list cannot fail.
  std::list<T> free_;
  std::list<T> leased_;
  std::list<T> set_aside_;
  std::size_t count_ = 0;  // Includes objects that are still being constructed.
};

}  // namespace gloo_rocm
