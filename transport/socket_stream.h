// A reliable stream of bytes to one peer. TCP, TLS and libuv differ in nothing else.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <array>
#include <cstddef>
#include <utility>

#include "support/descriptor.h"

namespace gloo_rocm {

/// A scatter/gather list of two buffers, either of which may be empty.
struct IoVectors {
  std::array<iovec, 2> parts{};

  std::size_t size() const { return parts[0].iov_len + parts[1].iov_len; }

  /// The first part that is not empty.
  iovec front() const { return parts[parts[0].iov_len > 0 ? 0 : 1]; }

  /// Drops the first `bytes`.
  void skip(std::size_t bytes);
};

/// Neither write() nor read() blocks. Each returns how many bytes it moved; after 0, call it again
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

  /// The bytes that it reports have reached the kernel. The rest must be passed again unchanged.
  virtual std::size_t write(IoVectors from) = 0;

  virtual std::size_t read(IoVectors to) = 0;

 protected:
  /// Turns a socket call's `result` and errno into the bytes moved, which is 0 if it would block.
  std::size_t bytes_moved(ssize_t result, int code) const;

 private:
  int peer_;
  Descriptor socket_;
};

}  // namespace gloo_rocm
