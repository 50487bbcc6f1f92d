// A control connection: messages behind their lengths, on a socket that never blocks.
//
// After the handshake each message is signed for its direction and its place in the connection, so
// it cannot be replayed, reordered or sent back.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "control/hmac.h"
#include "support/wire.h"

namespace gloo_rocm {

class Connection {
 public:
  Connection() = default;
  explicit Connection(Descriptor socket) : socket_(std::move(socket)) {}

  explicit operator bool() const { return static_cast<bool>(socket_); }
  int socket() const { return socket_.get(); }

  /// Signs all later messages with `session`, and accepts only messages that it has signed.
  void start_signing(const HmacKey& session, bool is_client);

  /// Queues a message, and sends as much as the socket takes. A broken connection shows only in
  /// receive(), because the peer may have left a last message that says why.
  void send(std::string_view message);

  /// Goes on sending. True once nothing is left to send.
  bool flush();

  /// Goes on sending, and returns the next message if it is whole. It reads nothing beyond that
  /// message. Throws ConnectionError, also for a message that is forged or longer than `limit`.
  std::optional<WireReader> receive(std::size_t limit);

  /// Adds the events after which flush() and, if `is_receiving`, receive() can go on.
  void watch(std::vector<pollfd>& events, bool is_receiving = true) const;

  /// Hands the socket over to another protocol.
  Descriptor release() { return std::move(socket_); }

 private:
  Descriptor socket_;
  std::string unsent_;
  std::string received_;  // Of the next message, with its length.
  int send_errno_ = 0;

  bool is_signing_ = false;
  HmacKey send_key_;
  HmacKey receive_key_;
  std::uint64_t sent_count_ = 0;
  std::uint64_t received_count_ = 0;
};

}  // namespace gloo_rocm
