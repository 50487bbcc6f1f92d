// The library's own threads, and what else all communicators of a process share.
#pragma once

#include <unistd.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

namespace gloo_rocm {

/// Starts a thread that takes no signals. Throws Error, naming the limits, if there is no room.
std::thread start_thread(const char* name, std::function<void()> body);

/// The process's one T, which is made for its first user and destroyed with its last. A forked
/// child has none of its parent's threads, so it gets a T of its own.
template <class T>
std::shared_ptr<T> per_process() {
  struct Slot {
    pid_t pid = ::getpid();
    std::mutex mutex;
    std::weak_ptr<T> instance;
    const Slot* inherited = nullptr;  // It can never be freed, and this keeps leak checkers quiet.
  };
  static std::atomic<Slot*> current;
  Slot* slot = current;
  while (slot == nullptr || slot->pid != ::getpid()) {
    auto fresh = std::make_unique<Slot>();
    fresh->inherited = slot;
    if (current.compare_exchange_strong(slot, fresh.get())) slot = fresh.release();
  }
  const std::lock_guard lock(slot->mutex);
  std::shared_ptr<T> instance = slot->instance.lock();
  if (!instance) slot->instance = instance = std::make_shared<T>();
  return instance;
}

}  // namespace gloo_rocm
