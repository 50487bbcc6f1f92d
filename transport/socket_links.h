// Links over a reliable stream of bytes to each peer. TCP, TLS and libuv differ only in the stream.
// A frame is a label, a length and the payload, written in one go.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <array>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "transport/provider.h"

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

class SocketLinks final : public Links {
 public:
  explicit SocketLinks(int group_size) : links_(group_size) {}

  void add(std::unique_ptr<SocketStream> stream);

  Progress send(std::span<const int> peers, const Label& label, Outgoing& message) override;
  Progress receive(int peer, const Label& label, Incoming& message) override;
  std::optional<Envelope> peek(int peer) override;
  bool is_reset_by_unread_data() const override { return true; }
  void acknowledge(int peer) override;
  void watch_send(std::span<const int> peers, std::vector<pollfd>& events) override;
  void watch_receive(int peer, std::vector<pollfd>& events) override;

 private:
  // Frames up to this size are copied, which lets one read fetch several of them.
  static constexpr std::size_t kSmallFrame = 2048;

  struct Link {
    std::unique_ptr<SocketStream> stream;
    Envelope header{};                  // Of the incoming frame.
    std::vector<std::byte> read_ahead;  // Allocated on first use.
    std::span<const std::byte> unread;  // Within read_ahead.

    // Adds to `unread`, which is shorter than a header. False if nothing has arrived.
    bool read_more();
  };

  std::vector<Link> links_;
};

/// Wraps a request's socket in a stream. It is called on the thread that drives the links.
using OpenStream = std::function<std::unique_ptr<SocketStream>(LinkRequest&)>;

/// The provider of links over the streams of `open`. PendingLink::describe() returns `description`.
LinkProvider make_socket_provider(int group_size, std::string_view description, OpenStream open);

/// The streams of tcp/, tls/ and uv/. A TLS stream takes its keys from the request's handshake.
std::unique_ptr<SocketStream> open_tcp_stream(LinkRequest& request);
std::unique_ptr<SocketStream> open_tls_stream(LinkRequest& request);
OpenStream make_uv_opener();

}  // namespace gloo_rocm
