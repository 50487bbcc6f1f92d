// An allocator for containers whose elements must start at an aligned address.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <limits>
#include <new>

namespace gloo {

constexpr std::size_t kBufferAlignment = 32;

template <class T, int Alignment = kBufferAlignment>
class aligned_allocator {
  static_assert(Alignment > 0 && (Alignment & (Alignment - 1)) == 0,
                "the alignment must be a power of two");

 public:
  using value_type = T;

  template <class Other>
  struct rebind {
    using other = aligned_allocator<Other, Alignment>;
  };

  aligned_allocator() = default;

  template <class Other>
  aligned_allocator(const aligned_allocator<Other, Alignment>& /*other*/) noexcept {}

  T* allocate(std::size_t count) {
    // Each is a power of two, so this is the larger. posix_memalign wants at least a pointer's.
    constexpr std::size_t kAlignment =
        ((Alignment - 1) | (alignof(T) - 1) | (sizeof(void*) - 1)) + 1;
    void* memory = nullptr;
    if (count > std::numeric_limits<std::size_t>::max() / sizeof(T) ||
        ::posix_memalign(&memory, kAlignment, count * sizeof(T)) != 0) {
      throw std::bad_alloc();
    }
    return static_cast<T*>(memory);
  }

  void deallocate(T* memory, std::size_t /*count*/) noexcept { std::free(memory); }

  friend bool operator==(aligned_allocator /*a*/, aligned_allocator /*b*/) { return true; }
  friend bool operator!=(aligned_allocator /*a*/, aligned_allocator /*b*/) { return false; }
};

}  // namespace gloo
