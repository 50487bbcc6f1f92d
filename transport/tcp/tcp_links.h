// Links over TCP. A frame is a label, a length and the payload, written with one system call.
#pragma once

#include <vector>

#include "support/descriptor.h"
#include "transport/links.h"

namespace gloo_rocm {

class TcpLinks final : public Links {
 public:
  explicit TcpLinks(int group_size) : links_(group_size) {}

  /// Takes over a connected, non-blocking socket.
  void add(int peer, Descriptor socket);

  Progress send(std::span<const int> peers, const Label& label, Outgoing& message) override;
  Progress receive(int peer, const Label& label, Incoming& message) override;
  void watch_send(std::span<const int> peers, std::vector<pollfd>& events) override;
  void watch_receive(int peer, std::vector<pollfd>& events) override;

 private:
  struct Header {
    Label label;
    std::uint64_t size;
  };

  // Frames up to this size are copied, which lets one read fetch several of them.
  static constexpr std::size_t kSmallFrame = 2048;

  struct Link {
    Descriptor socket;
    Header header{};                    // Of the frame that is being received.
    std::vector<std::byte> read_ahead;  // Allocated on first use.
    std::span<const std::byte> unread;  // Within read_ahead.
  };

  std::vector<Link> links_;
};

}  // namespace gloo_rocm
