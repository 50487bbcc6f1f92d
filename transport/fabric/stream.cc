#include "transport/fabric/stream.h"

#include <sys/socket.h>

#include <cstring>
#include <utility>

#include "support/text.h"
#include "transport/fabric/library.h"

namespace gloo_rocm {
namespace {

using HeaderKind = FabricHeader::Kind;

// Over RDMA a send completes in the peer's memory, so a small call needs no query. But its provider
// may still drop a backlog that it has yet to match when the connection ends.
constexpr std::uint64_t kMostUnconfirmed = 128 << 10;

// A peer that has stopped then holds few of the endpoint's buffers.
constexpr int kMostSendsInFlight = 8;

// How long a link waits for data once it is broken, and once its peer has said what it has sent.
// The first outlasts a retransmission of TCP's.
constexpr std::chrono::milliseconds kDrainTime{300};
constexpr std::chrono::milliseconds kDrainTimeAfterGoodbye{2000};

// A fragment's length in positions, which includes what the receiver spends on keeping it.
constexpr std::uint64_t length_of(std::size_t payload_bytes) {
  return payload_bytes + 256;
}

// Headers may overtake each other, so `count` may be out of date.
void raise_to(std::uint64_t& position, std::uint32_t count) {
  position += std::max(static_cast<std::int32_t>(count - static_cast<std::uint32_t>(position)), 0);
}

}  // namespace

FabricStream::~FabricStream() {
  if (sends_in_flight_ == 0 && offer_ == Offer::none && error_.empty())
    ::send(socket_.get(), &sent_, sizeof sent_, MSG_NOSIGNAL);
  notifier_ = nullptr;
  abandon();
  while (!fragments_.empty()) give_back(fragments_.extract(fragments_.begin()));
}

void FabricStream::connect(const std::string& address, std::uint64_t peer_key) {
  route_.peer = transfers_.endpoint().add_peer(address);
  peer_key_ = peer_key;
}

FabricHeader FabricStream::make_header(HeaderKind kind) {
  reported_arrived_ = arrived_;
  reported_read_ = read_;
  FabricHeader header{};
  header.key = peer_key_;
  header.arrived = static_cast<std::uint32_t>(arrived_);
  header.read = static_cast<std::uint32_t>(read_);
  header.kind = kind;
  return header;
}

FabricHeader FabricStream::make_fragment(HeaderKind kind, const Envelope& message,
                                         std::size_t bytes) {
  FabricHeader header = make_header(kind);
  header.label = message.label;
  header.size = message.size;
  header.position = std::exchange(sent_, sent_ + length_of(bytes));
  return header;
}

void FabricStream::send_header(HeaderKind kind, std::uint32_t tag) {
  if (is_peer_gone_ || !error_.empty()) return;
  FabricHeader header = make_header(kind);
  header.tag = tag;
  header.position = sent_;
  transfers_.send_header(header, route_);
}

// When two ranks end a call together, their queries cross, and each answers the other.
void FabricStream::answer_query() {
  if (reported_arrived_ < peer_queried_ && peer_queried_ <= arrived_)
    send_header(HeaderKind::counts);
}

void FabricStream::throw_end() const {
  if (is_peer_gone_) throw LinkError(peer_);
  throw LinkError(peer_, concat("cannot be reached through libfabric: ", error_));
}

// After a failed transfer, the socket has a moment in which to show that the peer is gone.
bool FabricStream::may_send() const {
  if (is_peer_gone_ || has_ended_) throw_end();
  return error_.empty() && sent_ - peer_read_ < kWindow && sends_in_flight_ < kMostSendsInFlight;
}

FabricTransfer* FabricStream::take_buffer(std::size_t bytes) {
  return may_send() ? transfers_.take_buffer(bytes) : nullptr;
}

void FabricStream::send(FabricTransfer& buffer, const Envelope& message, bool is_last) {
  FabricHeader header = make_fragment(HeaderKind::data, message, buffer.payload().size());
  // Over TCP a send completes in this host's kernel. All links to the peer share one connection,
  // and if any of them carries data to this rank after it has exited, the kernel discards the send.
  // A separate query could come when the peer has just stopped polling.
  if (is_last && !transfers_.is_rdma()) {
    header.is_query = 1;
    queried_ = sent_;
  }
  std::memcpy(buffer.memory.data(), &header, sizeof header);
  if (offer_ == Offer::declined) offer_ = Offer::none;
  ++sends_in_flight_;
  transfers_.send_buffer(buffer, route_);
}

std::optional<Progress> FabricStream::send_in_place(const Label& label, const Outgoing& message) {
  if (offer_ == Offer::declined) return std::nullopt;
  if (offer_ >= Offer::sent) {
    // The ring may be written again only when the provider has let go of it. That the message has
    // landed confirms it.
    if (!flush() || (offer_ == Offer::sent && !is_peer_gone_)) return Progress::none;
    offer_ = Offer::none;
    return Progress::done;
  }
  if (!may_send() || offer_ == Offer::made) return Progress::none;
  if (offer_ == Offer::accepted) {
    ++sends_in_flight_;
    transfers_.send_in_place(*message.ring, {message.data, message.size}, offer_tag_, route_);
    offer_ = Offer::sent;
  } else if (transfers_.try_to_register(*message.ring)) {
    transfers_.send_header(make_fragment(HeaderKind::offer, {label, message.size}, 0), route_);
    offer_ = Offer::made;
  } else {
    return std::nullopt;
  }
  return Progress::some;
}

// A peer that is gone may have received everything. If not, it has no use for the rest.
bool FabricStream::flush() {
  if (is_peer_gone_) return true;
  if (has_ended_) throw_end();
  const bool is_confirmed = peer_arrived_ >= queried_ && sent_ - peer_arrived_ <= kMostUnconfirmed;
  if (!is_confirmed && std::exchange(queried_, sent_) != sent_) send_header(HeaderKind::query);
  return is_confirmed && sends_in_flight_ == 0 && error_.empty();
}

const Fragment* FabricStream::next() const {
  if (read_ < arrived_) {
    const Fragment& fragment = fragments_.begin()->second;
    const bool may_be_reply = fragment.header.arrived == static_cast<std::uint32_t>(sent_);
    return send_awaits_flush_ && may_be_reply ? nullptr : &fragment;
  }
  const bool must_send_end = is_peer_gone_ && (send_awaits_flush_ || offer_ >= Offer::sent);
  if (has_ended_ && !must_send_end) throw_end();
  return nullptr;
}

FabricStream::Fragments::node_type FabricStream::take() {
  read_ += length_of(fragments_.begin()->second.payload.size());
  // Without a descriptor nothing would wake this rank for a query, so it answers beforehand.
  const bool owes_arrival =
      transfers_.endpoint().descriptor() < 0 && arrived_ - reported_arrived_ > kMostUnconfirmed;
  if (owes_arrival || read_ - reported_read_ >= kWindow / 2) send_header(HeaderKind::counts);
  Fragments::node_type node = fragments_.extract(fragments_.begin());
  if (FabricTransfer* buffer = node.mapped().buffer) buffer->holder = nullptr;
  return node;
}

void FabricStream::give_back(Fragments::node_type fragment) noexcept {
  if (!fragment.empty() && fragment.mapped().buffer != nullptr)
    transfers_.give_back(*fragment.mapped().buffer);
}

void FabricStream::answer_offer(const Incoming& message) {
  give_back(take());
  if (message.ring == nullptr || !transfers_.try_to_register(*message.ring))
    return send_header(HeaderKind::decline);
  landing_ = Landing::pending;
  landing_bytes_ = message.size;
  send_header(HeaderKind::accept,
              transfers_.receive_in_place(*message.ring, {message.data, message.size}, key()));
}

bool FabricStream::land() {
  if (landing_ == Landing::pending && has_ended_) throw_end();
  if (landing_ == Landing::pending) return false;
  landing_ = Landing::none;
  return true;
}

Fragment* FabricStream::on_message(const FabricHeader& header, std::span<const std::byte> payload) {
  if (has_ended_ || route_.peer == FI_ADDR_UNSPEC) return nullptr;
  has_heard_ = true;
  notify();
  raise_to(peer_arrived_, header.arrived);
  raise_to(peer_read_, header.read);
  switch (header.kind) {
    case HeaderKind::data:
    case HeaderKind::offer: return on_fragment(header, payload);
    case HeaderKind::greeting: send_header(HeaderKind::counts); break;
    case HeaderKind::counts: break;
    case HeaderKind::query:
      peer_queried_ = std::max(peer_queried_, header.position);
      answer_query();
      break;
    case HeaderKind::accept:
      if (offer_ == Offer::made) offer_ = Offer::accepted;
      offer_tag_ = header.tag;
      break;
    case HeaderKind::decline:
      if (offer_ == Offer::made) offer_ = Offer::declined;
      break;
    case HeaderKind::landed:
      if (offer_ == Offer::sent) offer_ = Offer::landed;
      break;
  }
  return nullptr;
}

Fragment* FabricStream::on_fragment(const FabricHeader& header,
                                    std::span<const std::byte> payload) {
  const auto after = fragments_.lower_bound(header.position);
  const auto end_of = [](const auto& entry) {
    return entry.first + length_of(entry.second.payload.size());
  };
  if (header.position < arrived_ || header.position - read_ >= kWindow ||
      (after != fragments_.end() && after->first < header.position + length_of(payload.size())) ||
      (after != fragments_.begin() && end_of(*std::prev(after)) > header.position)) {
    fail("a fragment is out of place");
    return nullptr;
  }
  const auto added = fragments_.try_emplace(after, header.position);
  added->second.header = header;
  added->second.payload = payload;
  for (auto each = added; each != fragments_.end() && each->first == arrived_; ++each)
    arrived_ = end_of(*each);
  if (header.is_query != 0) peer_queried_ = std::max(peer_queried_, end_of(*added));
  answer_query();
  if (peer_sent_ && arrived_ >= *peer_sent_) has_ended_ = true;
  return &added->second;
}

void FabricStream::on_end(FabricTransfer::Role role, std::size_t received, int error) {
  notify();
  if (role == FabricTransfer::Role::send || role == FabricTransfer::Role::send_in_place)
    --sends_in_flight_;
  if (error != 0) return fail(describe_fabric_error(error));
  if (role != FabricTransfer::Role::receive_in_place) return;
  if (received != landing_bytes_) return fail("a message is cut short");
  landing_ = Landing::done;
  send_header(HeaderKind::landed);
}

void FabricStream::begin_draining(std::chrono::milliseconds time) {
  drain_until_ = Deadline::after(time);
  notify();
}

void FabricStream::fail(const std::string& cause) {
  if (is_peer_gone_ || !error_.empty()) return;
  error_ = cause;
  begin_draining(kDrainTime);
}

bool FabricStream::on_socket_event() {
  std::uint64_t sent = 0;
  if (::recv(socket_.get(), &sent, sizeof sent, 0) == sizeof sent) peer_sent_ = sent;
  if (has_ended_) return true;
  is_peer_gone_ = true;
  has_ended_ = peer_sent_ && arrived_ >= *peer_sent_;
  begin_draining(has_ended_   ? std::chrono::milliseconds(0)
                 : peer_sent_ ? kDrainTimeAfterGoodbye
                              : kDrainTime);
  return peer_sent_.has_value();
}

Deadline FabricStream::end_if_due() {
  if (!drain_until_) return Deadline::never();
  if (!has_ended_ && !drain_until_->has_passed()) return *drain_until_;
  drain_until_.reset();
  has_ended_ = true;
  abandon();
  ::shutdown(socket_.get(), SHUT_WR);
  notify();
  return Deadline::never();
}

}  // namespace gloo_rocm
