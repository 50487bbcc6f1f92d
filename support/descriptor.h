// Owning a file descriptor, keeping it from forked children, and reporting the system calls that
// fail on one.
#pragma once

#include <sys/resource.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

namespace gloo_rocm {

/// No thread forks while one exists. Its scope must not block, or make or close an uninherited
/// Descriptor.
class ForkLock {
 public:
  ForkLock();
  ForkLock(const ForkLock&) = delete;
  ForkLock& operator=(const ForkLock&) = delete;
  ~ForkLock();

  /// Above zero, and higher in a forked child than in any of its ancestors.
  static unsigned generation() { return current_generation; }

 private:
  friend void close_uninherited();

  // Changes only in a new child, which has one thread.
  static unsigned current_generation;
};

/// Closes its descriptor when destroyed. Holds none if made from a negative number.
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

  /// Owns what `open()` returns, which must not block. A forked child finds it closed, and its copy
  /// of this object holds none. If `open()` fails, errno is as that left it.
  ///
  /// Peers learn of a death when its sockets close, which a child's copies would put off.
  template <class Open>
  static Descriptor uninherited(Open open) {
    const ForkLock lock;
    return enrol(open());
  }

  /// Leaves it to `close()` to close the descriptor, for a library that insists on doing so.
  template <class Close>
  void close_by(Close close) {
    const ForkLock lock;
    disown();
    close();
  }

  int get() const {
    return generation_ == 0 || generation_ == ForkLock::generation() ? number_ : -1;
  }
  explicit operator bool() const { return get() >= 0; }

 private:
  // Both need a ForkLock.
  static Descriptor enrol(int number);
  void disown();

  int number_ = -1;
  unsigned generation_ = 0;  // Of the only process that has it, or 0 if children inherit it.
};

/// "ulimit -v is 65536", for the `command` that shows a `resource` in units of `unit`.
std::string describe_limit(std::string_view command, int resource, rlim_t unit = 1);

/// The system's words for an errno value, and the limit to raise if one was reached.
std::string describe_errno(int code);

/// Throws Error("`what`: <the words for `code`>").
[[noreturn]] void throw_system_error(std::string_view what, int code = errno);

/// Whether a call on a non-blocking descriptor failed only because it is too early.
inline bool is_transient(int code) {
  return code == EAGAIN || code == EINTR;
}

}  // namespace gloo_rocm
