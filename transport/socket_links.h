// Links over socket streams, for TCP, TLS and libuv. A frame is a label, a length and the payload,
// written in one go.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "transport/provider.h"
#include "transport/socket_stream.h"

namespace gloo_rocm {

class SocketLinks final : public Links {
 public:
  explicit SocketLinks(int group_size) : links_(group_size) {}

  void add(std::unique_ptr<SocketStream> stream);

  Progress send(std::span<const int> peers, const Label& label, Outgoing& message) override;
  Progress receive(int peer, const Label& label, Incoming& message) override;
  std::optional<Envelope> peek(int peer) override;
  void linger(int peer, Deadline deadline) override;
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

/// The provider for a transport that only wraps each connected socket in a SocketStream, by calling
/// `open` on the thread that drives the links. PendingLink::describe() returns `description`.
using OpenStream = std::function<std::unique_ptr<SocketStream>(LinkRequest&)>;
std::unique_ptr<LinkProvider> make_socket_provider(int group_size, std::string_view description,
                                                   OpenStream open);

}  // namespace gloo_rocm
