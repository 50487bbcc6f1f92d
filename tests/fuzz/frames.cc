// What arrives on a link. The first byte of an input says how the rest is cut into reads.
#include <algorithm>
#include <cstring>
#include <list>
#include <memory>
#include <string_view>

#include "gloo_rocm/p2p/channel.h"
#include "tests/fuzz/target.h"
#include "transport/socket_links.h"

namespace gloo_rocm::fuzz {
namespace {

constexpr int kPeer = 0;
constexpr std::size_t kLargestBuffer = 8 << 10;

// Every third read would block, and the peer is gone at the end of the input.
class InputStream final : public SocketStream {
 public:
  explicit InputStream(std::string_view input) : SocketStream(kPeer, Descriptor()), unread_(input) {
    if (unread_.empty()) return;
    if (unread_[0] != 0) longest_read_ = static_cast<unsigned char>(unread_[0]);
    unread_.remove_prefix(1);
  }

  std::size_t write(IoVectors from) override {
    for (const auto& [data, size] : from.parts) {
      if (size > 0) written.append(static_cast<const char*>(data), size);
    }
    return from.size();
  }

  std::size_t read(IoVectors to) override {
    if (++reads_ % 3 == 0) return 0;
    if (unread_.empty()) throw LinkError(kPeer);
    const auto [data, size] = to.front();
    const std::size_t count = unread_.copy(static_cast<char*>(data), std::min(size, longest_read_));
    unread_.remove_prefix(count);
    return count;
  }

  std::size_t unread() const { return unread_.size(); }

  std::string written;

 private:
  std::string_view unread_;
  std::size_t longest_read_ = SIZE_MAX;
  int reads_ = 0;
};

struct InputLink {
  explicit InputLink(std::string_view input) : stream(new InputStream(input)) {
    links.add(std::unique_ptr<SocketStream>(stream));
  }

  InputStream* stream;
  SocketLinks links{1};
};

std::string input_of(char longest_read, const std::vector<Envelope>& frames) {
  InputLink link("");
  for (const auto& [label, size] : frames) {
    const std::vector<std::byte> payload(size, std::byte{'x'});
    Outgoing message{payload.data(), size};
    link.links.send({&kPeer, 1}, label, message);
  }
  return longest_read + link.stream->written;
}

std::string_view text_of(const std::vector<std::byte>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Receives as a collective does, which knows each message's label and size.
void receive_frames(const std::string& input) {
  constexpr Label kLabel{1, 2, 3};
  InputLink link(input);
  std::size_t position = 1;
  for (const std::size_t size : {5, 0, 2100, 40}) {
    std::vector<std::byte> payload(size);
    Incoming message{payload.data(), size};
    while (link.links.receive(kPeer, kLabel, message) != Progress::done) continue;
    const Envelope expected{kLabel, size};
    expect(input.size() >= position + sizeof expected + size &&
               std::memcmp(&input[position], &expected, sizeof expected) == 0,
           "only the expected frame is taken");
    expect(input.substr(position + sizeof expected, size) == text_of(payload),
           "a payload arrives as it was sent");
    position += sizeof expected + size;
  }
}

void peek_at_frames(const std::string& input) {
  InputLink link(input);
  for (std::size_t position = 1; position < input.size();) {
    const std::optional<Envelope> envelope = link.links.peek(kPeer);
    if (!envelope) continue;
    expect(std::memcmp(&input[position], &*envelope, sizeof(Envelope)) == 0,
           "peeking shows the next envelope");
    if (envelope->size > kLargestBuffer) return;
    std::vector<std::byte> payload(envelope->size);
    Incoming message{payload.data(), payload.size()};
    while (link.links.receive(kPeer, envelope->label, message) != Progress::done) continue;
    expect(input.substr(position + sizeof(Envelope), payload.size()) == text_of(payload),
           "a payload arrives as it was sent");
    position += sizeof(Envelope) + payload.size();
  }
}

// Stands in for PointToPoint. A message's tag decides whether it is received, buffered or left
// waiting.
class Receiver final : public P2pChannel::Observer {
 public:
  explicit Receiver(const std::string& input) : link_(input) {
    channel_.open(link_.links, link_.links);
    for (const std::size_t size : {0, 100, 17'000, 17'000}) channel_.send(new_message(size));
  }

  void run() {
    for (int idle_turns = 0; idle_turns < 2;) {
      const std::size_t unread = link_.stream->unread();
      const bool has_written = channel_.write();
      const bool has_read = channel_.read(/*has_receive=*/true);
      for (IncomingMessage* incoming : std::exchange(incoming_, {})) take(*incoming);
      const bool has_moved = has_written || has_read || link_.stream->unread() < unread;
      idle_turns = has_moved ? 0 : idle_turns + 1;
    }
    if (const LinkError* error = channel_.error(); error != nullptr && link_.stream->unread() > 0)
      throw LinkError(*error);
  }

  void on_arrival(IncomingMessage& incoming) override { incoming_.push_back(&incoming); }

  void on_buffered(IncomingMessage& incoming) override {
    expect(is_buffered(incoming), "a buffered message is complete");
    channel_.discard(incoming);
  }

  void on_cancel(IncomingMessage& incoming) override {
    std::erase(incoming_, &incoming);
    channel_.make_void(incoming, IncomingMessage::State::cancelled);
    channel_.discard(incoming);
  }

  void on_probe(IncomingMessage& /*incoming*/, CycleProbe probe) override {
    channel_.send_probe(probe);
  }

  void on_done(P2pCall& message) override {
    expect(!std::exchange(message.is_done, true), "a message ends once");
  }

 private:
  struct OwnMessage {
    std::vector<std::byte> bytes;
    P2pCall message{};
  };

  static bool is_buffered(const IncomingMessage& incoming) {
    return incoming.state == IncomingMessage::State::complete && incoming.buffer != nullptr;
  }

  P2pCall& new_message(std::size_t size) {
    OwnMessage& own = messages_.emplace_back(std::vector<std::byte>(size));
    own.message.extent = {own.bytes.data(), size};
    return own.message;
  }

  void take(IncomingMessage& incoming) {
    if (incoming.tag % 3 == 2) return;
    if (incoming.is_eager) {
      expect(is_buffered(incoming), "a message that was not offered is whole");
      return channel_.discard(incoming);
    }
    if (incoming.size > kLargestBuffer) return;
    if (incoming.tag % 3 == 0) {
      incoming.receiver = &new_message(incoming.size);
    } else {
      incoming.make_buffer();
    }
    channel_.send_cts(incoming);
  }

  InputLink link_;
  std::list<OwnMessage> messages_;
  std::vector<IncomingMessage*> incoming_;
  P2pChannel channel_{kPeer, *this};
};

// A P2pChannel sends an RTS only for messages too long for a seed, so this seed is written frame by
// frame.
std::string protocol_seed() {
  enum Kind : std::uint8_t { eager, rts, cts, chunk, credit, cancel, probe, leaving };
  return input_of(1, {{{eager, 0}, 3},
                      {{rts, 0, 7}, 0},
                      {{rts, 1, 0}, 0},
                      {{rts, 0, 5}, 0},
                      {{cts, 4}, 0},
                      {{cts, 3}, 0},
                      {{probe, 4}, 0},
                      {{chunk, 3}, 0},
                      {{chunk, 2}, 7},
                      {{cancel, 4}, 0},
                      {{leaving, 1}, 0},
                      {{credit, 256}, 0},
                      {{eager, 2}, 0}});
}

}  // namespace

std::vector<FuzzTarget> frame_targets() {
  const std::vector<Envelope> frames{
      {{1, 2, 3}, 5}, {{1, 2, 3}, 0}, {{1, 2, 3}, 2100}, {{1, 2, 3}, 40}};
  return {{"frames", receive_frames, {input_of(0, frames), input_of(31, frames)}},
          {"peek", peek_at_frames, {input_of(0, frames), input_of(7, {frames[0], frames[1]})}},
          {"messages", [](const std::string& input) { Receiver(input).run(); }, {protocol_seed()}}};
}

}  // namespace gloo_rocm::fuzz
