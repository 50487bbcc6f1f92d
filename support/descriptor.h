// Owning a file descriptor, and reporting the system calls that fail on one.
#pragma once

#include <sys/resource.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

namespace gloo_rocm {

/// Closes its descriptor when destroyed. Holds none if made from a negative number.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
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
