// Starting the library's threads, and the objects that all communicators of a process share.
#pragma once

#include <unistd.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

namespace gloo_rocm {

/// Starts a thread that takes no signals. If it cannot, throws an Error that names the ulimits.
std::thread start_thread(const char* name, std::function<void()> body);

/// The process's single instance of T, which lives from its first user to its last. A forked child
/// has none of its parent's threads, so it gets an instance of its own.
template <class T>
std::shared_ptr<T> per_process() {
  struct Slot {
    pid_t pid = ::getpid();
    std::mutex mutex;
    std::weak_ptr<T> instance;
    const Slot* inherited = nullptr;  // The parent's slot, kept reachable for leak checkers.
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
