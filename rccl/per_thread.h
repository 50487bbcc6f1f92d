// State of a thread that exit handlers and static destructors can still use. exit() destroys a
// thread_local object before it runs those.
#pragma once

#include <pthread.h>

#include <new>

namespace gloo_rocm::rccl {

/// The calling thread's T. It ends with the thread, but not at exit. Throws std::bad_alloc.
template <class T>
T& per_thread() {
  thread_local T* own = nullptr;
  if (own != nullptr) [[likely]]
    return *own;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    const auto destroy = [](void* object) {
      own = nullptr;
      delete static_cast<T*>(object);
    };
    if (::pthread_key_create(&made, destroy) != 0) throw std::bad_alloc();
    return made;
  }();
  own = new T;
  ::pthread_setspecific(key, own);
  return *own;
}

}  // namespace gloo_rocm::rccl
