#include "transport/tcp/tcp_links.h"

#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "support/text.h"

namespace gloo_rocm {
namespace {

// What is left of a frame, as the pieces that sendmsg and recvmsg take.
class FrameRest {
 public:
  FrameRest(const void* header, std::size_t header_size, const void* payload, std::size_t size,
            std::size_t position)
      : pieces_{{{const_cast<void*>(header), header_size}, {const_cast<void*>(payload), size}}} {
    skip(position);
  }

  std::size_t size() const { return pieces_[0].iov_len + pieces_[1].iov_len; }

  msghdr message() {
    msghdr message{};
    message.msg_iov = pieces_.data();
    message.msg_iovlen = 2;
    return message;
  }

  void copy_to(std::byte* to) const {
    for (const iovec& piece : pieces_) {
      to = std::copy_n(static_cast<const std::byte*>(piece.iov_base), piece.iov_len, to);
    }
  }

  // Returns how many of `bytes` belonged to this frame.
  std::size_t fill_from(std::span<const std::byte> bytes) {
    std::size_t used = 0;
    for (const iovec& piece : pieces_) {
      const std::size_t part = std::min(piece.iov_len, bytes.size() - used);
      std::copy_n(bytes.data() + used, part, static_cast<std::byte*>(piece.iov_base));
      used += part;
    }
    return used;
  }

 private:
  void skip(std::size_t bytes) {
    for (iovec& piece : pieces_) {
      const std::size_t part = std::min(piece.iov_len, bytes);
      piece = {static_cast<std::byte*>(piece.iov_base) + part, piece.iov_len - part};
      bytes -= part;
    }
  }

  std::array<iovec, 2> pieces_;
};

// The bytes that a socket call moved: 0 if it came too early.
std::size_t bytes_moved(int peer, ssize_t result) {
  if (result > 0) return static_cast<std::size_t>(result);
  if (result == 0 || errno == ECONNRESET || errno == EPIPE) throw LinkError(peer, kPeerIsGone);
  if (is_transient(errno)) return 0;
  throw LinkError(peer, concat("cannot be reached: ", describe_errno(errno)));
}

Progress progress_of(std::size_t moved, std::size_t wanted) {
  if (moved == wanted) return Progress::done;
  return moved > 0 ? Progress::some : Progress::none;
}

}  // namespace

void TcpLinks::add(int peer, Descriptor socket) {
  links_[peer].socket = std::move(socket);
}

Progress TcpLinks::send(std::span<const int> peers, const Label& label, Outgoing& message) {
  const int peer = peers.front();
  const int socket = links_[peer].socket.get();
  const Header header{label, message.size};
  FrameRest rest(&header, sizeof header, message.data, message.size, message.position);
  std::size_t sent = 0;
  if (rest.size() <= kSmallFrame) {
    std::array<std::byte, kSmallFrame> frame;
    rest.copy_to(frame.data());
    sent = bytes_moved(peer, ::send(socket, frame.data(), rest.size(), MSG_NOSIGNAL));
  } else {
    const msghdr pieces = rest.message();
    sent = bytes_moved(peer, ::sendmsg(socket, &pieces, MSG_NOSIGNAL));
  }
  message.position += sent;
  return progress_of(sent, rest.size());
}

Progress TcpLinks::receive(int peer, const Label& label, Incoming& message) {
  Link& link = links_[peer];
  const int socket = link.socket.get();
  FrameRest rest(&link.header, sizeof(Header), message.data, message.size, message.position);
  if (link.unread.empty() && rest.size() <= kSmallFrame) {
    link.read_ahead.resize(2 * kSmallFrame);
    const ssize_t result = ::recv(socket, link.read_ahead.data(), link.read_ahead.size(), 0);
    link.unread = std::span(link.read_ahead).first(bytes_moved(peer, result));
    if (link.unread.empty()) return Progress::none;
  }

  std::size_t received = 0;
  if (link.unread.empty()) {
    msghdr pieces = rest.message();
    received = bytes_moved(peer, ::recvmsg(socket, &pieces, 0));
  } else {
    received = rest.fill_from(link.unread);
    link.unread = link.unread.subspan(received);
  }

  message.position += received;
  if (message.position >= sizeof(Header)) {
    if (link.header.label != label) throw WrongLabel(peer, link.header.label);
    if (link.header.size != message.size) {
      throw LinkError(peer, concat("sent ", link.header.size, " bytes instead of ", message.size));
    }
  }
  return progress_of(received, rest.size());
}

void TcpLinks::watch_send(std::span<const int> peers, std::vector<pollfd>& events) {
  events.push_back({links_[peers.front()].socket.get(), POLLOUT, 0});
}

void TcpLinks::watch_receive(int peer, std::vector<pollfd>& events) {
  events.push_back({links_[peer].socket.get(), POLLIN, 0});
}

}  // namespace gloo_rocm
