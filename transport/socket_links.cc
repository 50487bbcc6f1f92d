#include "transport/socket_links.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "support/socket.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

iovec part(const void* data, std::size_t size) {
  return {const_cast<void*>(data), size};
}

IoVectors rest_of_frame(iovec header, iovec payload, std::size_t position) {
  IoVectors rest{{header, payload}};
  rest.skip(position);
  return rest;
}

IoVectors gather(const IoVectors& from, std::byte* to) {
  std::byte* end = to;
  for (const auto& [data, size] : from.parts) {
    end = std::copy_n(static_cast<const std::byte*>(data), size, end);
  }
  return {{part(to, from.size())}};
}

// Returns how many bytes of `from` fitted into `to`.
std::size_t scatter(std::span<const std::byte> from, const IoVectors& to) {
  std::size_t used = 0;
  for (const auto& [data, size] : to.parts) {
    const std::size_t count = std::min(size, from.size() - used);
    std::copy_n(from.data() + used, count, static_cast<std::byte*>(data));
    used += count;
  }
  return used;
}

Progress progress_of(std::size_t moved, std::size_t wanted) {
  if (moved == wanted) return Progress::done;
  return moved > 0 ? Progress::some : Progress::none;
}

class PendingSocketLink final : public PendingLink {
 public:
  PendingSocketLink(LinkRequest request, int group_size, std::string_view description,
                    const OpenStream& open)
      : request_(std::move(request)), size_(group_size), description_(description), open_(open) {}

  // The sockets of one list share a SocketLinks.
  Links& attach(LinkList& list) override {
    auto found = std::ranges::find_if(
        list, [](const auto& links) { return dynamic_cast<SocketLinks*>(links.get()) != nullptr; });
    if (found == list.end()) found = list.insert(found, std::make_unique<SocketLinks>(size_));
    static_cast<SocketLinks&>(**found).add(open_(request_));
    return **found;
  }

  std::string_view describe() const override { return description_; }

 private:
  LinkRequest request_;
  int size_;
  std::string_view description_;
  const OpenStream& open_;  // The provider's.
};

}  // namespace

LinkProvider make_socket_provider(int group_size, std::string_view description, OpenStream open) {
  return [group_size, description, opener = std::move(open)](LinkRequest request) {
    return std::make_unique<PendingSocketLink>(std::move(request), group_size, description, opener);
  };
}

void IoVectors::skip(std::size_t bytes) {
  for (iovec& part : parts) {
    const std::size_t dropped = std::min(part.iov_len, bytes);
    part = {static_cast<std::byte*>(part.iov_base) + dropped, part.iov_len - dropped};
    bytes -= dropped;
  }
}

std::size_t SocketStream::bytes_moved(ssize_t result, int code) const {
  if (result > 0) return static_cast<std::size_t>(result);
  if (result == 0 || code == ECONNRESET || code == EPIPE) throw LinkError(peer_);
  if (is_transient(code)) return 0;
  throw LinkError(peer_, concat("cannot be reached: ", describe_errno(code)));
}

bool SocketLinks::Link::read_more() {
  read_ahead.resize(2 * kSmallFrame);
  const std::size_t kept = unread.size();
  if (kept > 0) std::memmove(read_ahead.data(), unread.data(), kept);
  unread = std::span(read_ahead).first(kept);
  const std::size_t count = stream->read({{part(&read_ahead[kept], read_ahead.size() - kept)}});
  unread = std::span(read_ahead).first(kept + count);
  return count > 0;
}

void SocketLinks::add(std::unique_ptr<SocketStream> stream) {
  Link& link = links_[stream->peer()];
  link.stream = std::move(stream);
}

Progress SocketLinks::send(std::span<const int> peers, const Label& label, Outgoing& message) {
  const Envelope header{label, message.size};
  IoVectors rest = rest_of_frame(part(&header, sizeof header), part(message.data, message.size),
                                 message.position);
  std::array<std::byte, kSmallFrame> frame;
  if (rest.size() <= kSmallFrame) rest = gather(rest, frame.data());
  const std::size_t sent = links_[peers.front()].stream->write(rest);
  message.position += sent;
  return progress_of(sent, rest.size());
}

Progress SocketLinks::receive(int peer, const Label& label, Incoming& message) {
  Link& link = links_[peer];
  const IoVectors rest = rest_of_frame(part(&link.header, sizeof(Envelope)),
                                       part(message.data, message.size), message.position);
  if (link.unread.empty() && rest.size() <= kSmallFrame && !link.read_more()) return Progress::none;

  std::size_t received = 0;
  if (link.unread.empty()) {
    received = link.stream->read(rest);
  } else {
    received = scatter(link.unread, rest);
    link.unread = link.unread.subspan(received);
  }

  message.position += received;
  if (message.position >= sizeof(Envelope)) {
    if (link.header.label != label) throw WrongLabel(peer, link.header.label);
    if (link.header.size != message.size) {
      throw LinkError(peer, concat("sent ", link.header.size, " bytes instead of ", message.size));
    }
  }
  return progress_of(received, rest.size());
}

std::optional<Envelope> SocketLinks::peek(int peer) {
  Link& link = links_[peer];
  while (link.unread.size() < sizeof(Envelope)) {
    if (!link.read_more()) return std::nullopt;
  }
  Envelope envelope{};
  std::memcpy(&envelope, link.unread.data(), sizeof envelope);
  return envelope;
}

// On a socket that sends no data, Linux acknowledges inside the call that reads. Setting
// TCP_QUICKACK sends the acknowledgement that is due, and clearing it has the next one delayed.
void SocketLinks::acknowledge(int peer) {
  for (const int is_quick : {1, 0}) {
    ::setsockopt(links_[peer].stream->socket(), IPPROTO_TCP, TCP_QUICKACK, &is_quick,
                 sizeof is_quick);
  }
}

void SocketLinks::watch_send(std::span<const int> peers, std::vector<pollfd>& events) {
  events.push_back({links_[peers.front()].stream->socket(), POLLOUT, 0});
}

void SocketLinks::watch_receive(int peer, std::vector<pollfd>& events) {
  events.push_back({links_[peer].stream->socket(), POLLIN, 0});
}

}  // namespace gloo_rocm
