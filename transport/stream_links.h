// Links over streams. A frame is a label, a length and the payload, written in one go.
#pragma once

#include <memory>
#include <vector>

#include "transport/links.h"
#include "transport/stream.h"

namespace gloo_rocm {

class StreamLinks final : public Links {
 public:
  explicit StreamLinks(int group_size) : links_(group_size) {}

  void add(std::unique_ptr<Stream> stream);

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
    std::unique_ptr<Stream> stream;
    Envelope header{};                  // Of the frame that is being received.
    std::vector<std::byte> read_ahead;  // Allocated on first use.
    std::span<const std::byte> unread;  // Within read_ahead.

    // Adds to `unread`, which is shorter than a header. False if nothing has arrived.
    bool read_more();
  };

  std::vector<Link> links_;
};

}  // namespace gloo_rocm
