// File descriptors: an owner that closes them, also in forked children, and the errors of failed
// system calls.
#pragma once

#include <sys/resource.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

#include "support/text.h"

namespace gloo_rocm {

/// fork() waits while any thread holds a ForkLock. The holder must not block, and must not make or
/// close an uninherited Descriptor.
class ForkLock {
 public:
  ForkLock();
  ForkLock(const ForkLock&) = delete;
  ForkLock& operator=(const ForkLock&) = delete;
  ~ForkLock();

  /// Starts at 1, and is one higher in a forked child than in its parent. So an object that
  /// remembers the generation in which it was made can tell whether it is the copy in a child.
  static unsigned generation() { return current_generation; }

 private:
  friend void close_uninherited();

  // Changes only in a new child, which has one thread.
  static unsigned current_generation;
};

/// Closes its descriptor when destroyed. It is empty if made from a negative number.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)), generation_(other.generation_) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    std::swap(generation_, other.generation_);
    return *this;
  }
  ~Descriptor();

  /// Owns the descriptor that `open()` returns, and closes it in every forked child, where the copy
  /// of this object is empty. `open()` must not block. If it fails, its errno is kept.
  ///
  /// Peers learn that a rank has died when its sockets close. A child's copies would keep them
  /// open.
  template <class Open>
  static Descriptor uninherited(Open open) {
    const ForkLock lock;
    return mark_uninherited(open());
  }

  /// Leaves it to `close()` to close the descriptor, for a library that insists on doing so.
  template <class Close>
  void close_by(Close close) {
    const ForkLock lock;
    release();
    close();
  }

  int get() const {
    return generation_ == 0 || generation_ == ForkLock::generation() ? number_ : -1;
  }
  explicit operator bool() const { return get() >= 0; }

 private:
  // Both need a ForkLock.
  static Descriptor mark_uninherited(int number);
  void release();

  int number_ = -1;
  unsigned generation_ = 0;  // The owning process's generation, or 0 if children inherit it.
};

/// How many descriptors this process may have open.
inline std::size_t descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

/// Describes the limit on `resource` as the shell's `command` shows it, in multiples of `unit`:
/// "ulimit -v is 65536".
inline std::string describe_limit(std::string_view command, int resource, rlim_t unit = 1) {
  rlimit limit{};
  const bool is_set = ::getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  return concat(command, " is ", is_set ? concat(limit.rlim_cur / unit) : "unlimited");
}

/// The system's message for an errno value, and the limit to raise if a limit was reached.
std::string describe_errno(int code);

/// Throws Error("`what`: <describe_errno(code)>").
[[noreturn]] void throw_system_error(std::string_view what, int code = errno);

/// Whether an errno value only means that a call on a non-blocking descriptor should be retried.
inline bool is_transient(int code) {
  return code == EAGAIN || code == EINTR;
}

}  // namespace gloo_rocm
