#include "tests/transport/faulty_network.h"

#include <dlfcn.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <map>
#include <mutex>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "support/deadline.h"

namespace gloo_rocm {
namespace {

enum class Direction : std::uint8_t { in, out };

struct Faults {
  std::mt19937_64 random;
  FaultyNetwork::Cut cut;
  std::map<int, std::uint64_t> bytes_by_socket{};
  std::map<std::pair<int, Direction>, Clock::time_point> stalls{};
  FaultyNetwork::Counters counters{};

  // How many bytes a call may move. With 0, the call fails as if it would block.
  std::size_t draw_allowance(int socket, Direction direction) {
    Clock::time_point& stall = stalls[{socket, direction}];
    if (Clock::now() < stall) return 0;
    if (random() % 256 == 0) stall = Clock::now() + std::chrono::microseconds(random() % 2000);
    switch (random() % 8) {
      case 0: return 0;
      case 1: return 1;
      case 2: return 1 + random() % 32768;  // Or else a large message would take all day.
      case 3: return 1 + random() % 512;
      default: return 1 + random() % 32;
    }
  }

  void count(int socket, Direction direction, std::size_t bytes) {
    (direction == Direction::in ? counters.bytes_read : counters.bytes_written) += bytes;
    if (direction == Direction::in) return;
    const bool is_due =
        counters.writes++ == cut.last_write || (bytes_by_socket[socket] += bytes) > cut.most_bytes;
    if (is_due && !std::exchange(counters.has_cut, true)) ::shutdown(socket, SHUT_RDWR);
  }
};

std::mutex faults_mutex;
Faults* faults = nullptr;

bool is_tcp(int descriptor) {
  int protocol = 0;
  socklen_t size = sizeof protocol;
  return ::getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 &&
         protocol == IPPROTO_TCP;
}

bool has_hung_up(int socket) {
  pollfd event{socket, 0, 0};
  return ::poll(&event, 1, 0) > 0;
}

// Has `move` transfer a prefix of `parts`.
template <class Move>
ssize_t transfer(int descriptor, Direction direction, std::span<const iovec> parts, Move move) {
  std::vector<iovec> allowed(parts.begin(), parts.end());
  if (!is_tcp(descriptor)) return move(allowed);
  std::unique_lock lock(faults_mutex);
  if (faults == nullptr) return move(allowed);
  std::size_t allowance = faults->draw_allowance(descriptor, direction);
  lock.unlock();
  if (allowance == 0) {
    errno = EAGAIN;
    return -1;
  }
  for (iovec& part : allowed) {
    part.iov_len = std::min(part.iov_len, allowance);
    allowance -= part.iov_len;
  }
  const ssize_t result = move(allowed);
  if (result <= 0) return result;
  lock.lock();
  if (faults != nullptr) faults->count(descriptor, direction, static_cast<std::size_t>(result));
  return result;
}

template <class Move>
ssize_t transfer(int descriptor, Direction direction, const void* data, std::size_t size,
                 Move move) {
  const iovec whole{const_cast<void*>(data), size};
  return transfer(descriptor, direction, {&whole, 1},
                  [&](const std::vector<iovec>& allowed) { return move(allowed[0].iov_len); });
}

// The function of that name which `Function` hides: the C library's, or a sanitizer's.
template <auto Function>
decltype(Function) hidden_by(const char* name) {
  static const auto kHidden = reinterpret_cast<decltype(Function)>(::dlsym(RTLD_NEXT, name));
  return kHidden;
}

}  // namespace

FaultyNetwork::FaultyNetwork(std::uint64_t seed, Cut cut) {
  const std::lock_guard lock(faults_mutex);
  faults = new Faults{std::mt19937_64(seed), cut};
}

FaultyNetwork::~FaultyNetwork() {
  const std::lock_guard lock(faults_mutex);
  delete std::exchange(faults, nullptr);
}

FaultyNetwork::Counters FaultyNetwork::counters() const {
  const std::lock_guard lock(faults_mutex);
  return faults->counters;
}

// Only the linker knows them by the C library's names, which its headers may define inline.
#pragma GCC visibility push(default)
ssize_t faulty_send(int socket, const void* data, std::size_t size, int flags) __asm__("send");
ssize_t faulty_recv(int socket, void* data, std::size_t size, int flags) __asm__("recv");
ssize_t faulty_sendmsg(int socket, const msghdr* message, int flags) __asm__("sendmsg");
ssize_t faulty_recvmsg(int socket, msghdr* message, int flags) __asm__("recvmsg");
ssize_t faulty_write(int descriptor, const void* data, std::size_t size) __asm__("write");
ssize_t faulty_writev(int descriptor, const iovec* parts, int count) __asm__("writev");
ssize_t faulty_read(int descriptor, void* data, std::size_t size) __asm__("read");
#pragma GCC visibility pop

ssize_t faulty_send(int socket, const void* data, std::size_t size, int flags) {
  return transfer(socket, Direction::out, data, size, [&](std::size_t allowed) {
    return hidden_by<faulty_send>("send")(socket, data, allowed, flags);
  });
}

ssize_t faulty_recv(int socket, void* data, std::size_t size, int flags) {
  return transfer(socket, Direction::in, data, size, [&](std::size_t allowed) {
    return hidden_by<faulty_recv>("recv")(socket, data, allowed, flags);
  });
}

ssize_t faulty_sendmsg(int socket, const msghdr* message, int flags) {
  return transfer(socket, Direction::out, {message->msg_iov, message->msg_iovlen},
                  [&](std::vector<iovec>& allowed) {
                    msghdr shortened = *message;
                    shortened.msg_iov = allowed.data();
                    return hidden_by<faulty_sendmsg>("sendmsg")(socket, &shortened, flags);
                  });
}

ssize_t faulty_recvmsg(int socket, msghdr* message, int flags) {
  return transfer(socket, Direction::in, {message->msg_iov, message->msg_iovlen},
                  [&](std::vector<iovec>& allowed) {
                    iovec* const parts = std::exchange(message->msg_iov, allowed.data());
                    const ssize_t result =
                        hidden_by<faulty_recvmsg>("recvmsg")(socket, message, flags);
                    message->msg_iov = parts;
                    return result;
                  });
}

ssize_t faulty_write(int descriptor, const void* data, std::size_t size) {
  return transfer(descriptor, Direction::out, data, size, [&](std::size_t allowed) {
    return hidden_by<faulty_write>("write")(descriptor, data, allowed);
  });
}

ssize_t faulty_writev(int descriptor, const iovec* parts, int count) {
  return transfer(descriptor, Direction::out, {parts, static_cast<std::size_t>(count)},
                  [&](const std::vector<iovec>& allowed) {
                    return hidden_by<faulty_writev>("writev")(descriptor, allowed.data(), count);
                  });
}

// After a hang-up libuv takes a short read for the last, as it would be with a real kernel.
ssize_t faulty_read(int descriptor, void* data, std::size_t size) {
  return transfer(descriptor, Direction::in, data, size, [&](std::size_t allowed) {
    return hidden_by<faulty_read>("read")(descriptor, data,
                                          has_hung_up(descriptor) ? size : allowed);
  });
}

}  // namespace gloo_rocm
