#include "transport/stream_links.h"

#include <algorithm>
#include <utility>

#include "support/text.h"

namespace gloo_rocm {
namespace {

iovec part(const void* data, std::size_t size) {
  return {const_cast<void*>(data), size};
}

Pieces rest_of_frame(iovec header, iovec payload, std::size_t position) {
  Pieces rest{{header, payload}};
  rest.skip(position);
  return rest;
}

Pieces gather(const Pieces& from, std::byte* to) {
  std::byte* end = to;
  for (const auto& [data, size] : from.parts) {
    end = std::copy_n(static_cast<const std::byte*>(data), size, end);
  }
  return {{part(to, from.size())}};
}

// Returns how many of the bytes found room.
std::size_t scatter(std::span<const std::byte> from, const Pieces& to) {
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

}  // namespace

void StreamLinks::add(std::unique_ptr<Stream> stream) {
  Link& link = links_[stream->peer()];
  link.stream = std::move(stream);
}

Progress StreamLinks::send(std::span<const int> peers, const Label& label, Outgoing& message) {
  const Header header{label, message.size};
  Pieces rest = rest_of_frame(part(&header, sizeof header), part(message.data, message.size),
                              message.position);
  std::array<std::byte, kSmallFrame> frame;
  if (rest.size() <= kSmallFrame) rest = gather(rest, frame.data());
  const std::size_t sent = links_[peers.front()].stream->write(rest);
  message.position += sent;
  return progress_of(sent, rest.size());
}

Progress StreamLinks::receive(int peer, const Label& label, Incoming& message) {
  Link& link = links_[peer];
  const Pieces rest = rest_of_frame(part(&link.header, sizeof(Header)),
                                    part(message.data, message.size), message.position);
  if (link.unread.empty() && rest.size() <= kSmallFrame) {
    link.read_ahead.resize(2 * kSmallFrame);
    const Pieces ahead{{part(link.read_ahead.data(), link.read_ahead.size())}};
    link.unread = std::span(link.read_ahead).first(link.stream->read(ahead));
    if (link.unread.empty()) return Progress::none;
  }

  std::size_t received = 0;
  if (link.unread.empty()) {
    received = link.stream->read(rest);
  } else {
    received = scatter(link.unread, rest);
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

void StreamLinks::watch_send(std::span<const int> peers, std::vector<pollfd>& events) {
  events.push_back({links_[peers.front()].stream->socket(), POLLOUT, 0});
}

void StreamLinks::watch_receive(int peer, std::vector<pollfd>& events) {
  events.push_back({links_[peer].stream->socket(), POLLIN, 0});
}

}  // namespace gloo_rocm
