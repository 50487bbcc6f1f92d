// Things that a program has made through the API, and names by a number.
#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <utility>

namespace gloo_rocm::rccl {

/// A pointer that points to nothing, and that no other handle of its type has been.
template <class Handle>
Handle make_handle() {
  static std::atomic<std::uintptr_t> last = 0;
  return std::bit_cast<Handle>(last += alignof(std::max_align_t));
}

inline std::uintptr_t number_of(const void* handle) {
  return std::bit_cast<std::uintptr_t>(handle);
}

/// Thread-safe.
template <class Value>
class Table {
 public:
  void add(std::uintptr_t number, Value value) {
    const std::lock_guard lock(mutex_);
    values_.insert_or_assign(number, std::move(value));
  }

  std::optional<Value> find(std::uintptr_t number) {
    const std::shared_lock lock(mutex_);
    const auto found = values_.find(number);
    return found == values_.end() ? std::nullopt : std::optional(found->second);
  }

  /// The caller destroys the value, which may take long, without the lock.
  std::optional<Value> remove(std::uintptr_t number) {
    const std::lock_guard lock(mutex_);
    auto entry = values_.extract(number);
    return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
  }

 private:
  std::shared_mutex mutex_;
  std::map<std::uintptr_t, Value> values_;
};

}  // namespace gloo_rocm::rccl
