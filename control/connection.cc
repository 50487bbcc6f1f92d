#include "control/connection.h"

#include <sys/socket.h>

#include <utility>

#include "support/text.h"

namespace gloo_rocm {

void Connection::start_signing(const HmacKey& session, bool is_client) {
  send_key_ = session.derive(is_client ? "client" : "server");
  receive_key_ = session.derive(is_client ? "server" : "client");
  is_signing_ = true;
}

void Connection::send(std::string_view message) {
  WireWriter frame;
  frame.put(is_signing_ ? send_key_.derive(concat(sent_count_++)).sign(message) : message);
  unsent_ += frame.bytes();
  flush();
}

bool Connection::flush() {
  if (unsent_.empty()) return true;
  const ssize_t sent = ::send(socket(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
  if (sent < 0 && is_transient(errno)) return false;
  if (sent < 0 && errno != EPIPE) send_errno_ = errno;  // EPIPE may follow an orderly close.
  unsent_.erase(0, sent < 0 ? unsent_.size() : static_cast<std::size_t>(sent));
  return unsent_.empty();
}

std::optional<WireReader> Connection::receive(std::size_t limit) try {
  constexpr std::size_t kHeader = sizeof(std::uint32_t);
  flush();
  if (!receive_up_to(socket(), received_, kHeader)) return std::nullopt;
  const std::size_t length = WireReader(received_.substr(0, kHeader)).get<std::uint32_t>();
  if (length > limit + (is_signing_ ? kSha256Size : 0))
    throw ConnectionError("it does not speak gloo_rocm's protocol");
  if (!receive_up_to(socket(), received_, kHeader + length)) return std::nullopt;
  std::string message = std::exchange(received_, {}).substr(kHeader);
  if (is_signing_) {
    if (!receive_key_.derive(concat(received_count_++)).verify(message))
      throw ConnectionError("a message was forged or damaged");
    message.resize(length - kSha256Size);
  }
  return WireReader(std::move(message));
} catch (const ConnectionError&) {
  // The kernel reports a reset only once. After that it looks like an orderly close.
  if (send_errno_ != 0) throw ConnectionError(send_errno_);
  throw;
}

void Connection::watch(std::vector<pollfd>& events, bool is_receiving) const {
  const int wanted = (is_receiving ? POLLIN : 0) | (unsent_.empty() ? 0 : POLLOUT);
  if (socket_ && wanted != 0) events.push_back({socket(), static_cast<short>(wanted), 0});
}

}  // namespace gloo_rocm
