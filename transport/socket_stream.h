// A reliable stream of bytes to one peer. TCP, TLS and libuv differ in nothing else.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <array>
#include <cstddef>
#include <utility>

#include "support/descriptor.h"

namespace gloo_rocm {

/// Memory in two parts, either of which may be empty.
struct Pieces {
  std::array<iovec, 2> parts{};

  std::size_t size() const { return parts[0].iov_len + parts[1].iov_len; }

  /// The first part that is not empty.
  iovec front() const { return parts[parts[0].iov_len > 0 ? 0 : 1]; }

  /// Drops the first `bytes`.
  void skip(std::size_t bytes);
};

/// Neither call blocks. Each returns how many bytes it moved, and after 0 it is worth repeating
/// only when the socket is ready. Each throws LinkError if the stream is broken.
class SocketStream {
 public:
  /// Takes over a connected, non-blocking socket.
  SocketStream(int peer, Descriptor socket) : peer_(peer), socket_(std::move(socket)) {}
  SocketStream(const SocketStream&) = delete;
  SocketStream& operator=(const SocketStream&) = delete;
  virtual ~SocketStream() = default;

  int peer() const { return peer_; }
  int socket() const { return socket_.get(); }

  /// What it counts is in the kernel's hands. The rest must be offered again unchanged.
  virtual std::size_t write(Pieces from) = 0;

  virtual std::size_t read(Pieces to) = 0;

 protected:
  /// The bytes that a socket call moved: 0 if it came too early.
  std::size_t bytes_moved(ssize_t result, int code) const;

 private:
  int peer_;
  Descriptor socket_;
};

}  // namespace gloo_rocm
