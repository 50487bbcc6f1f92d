// The protocol of one link over the fabric: order, flow control, delivery, and the link's end.
//
// A sender stays within a window of what its peer has read. It also learns what has arrived, since
// a provider may complete a send whose data would still be lost if the sender exited. Both counts
// ride on every header, and travel alone only when a sender would otherwise wait for them.
//
// libfabric says nothing when a peer dies. So a link keeps the socket over which it was set up, and
// ends when that closes. A link that is closed in good order first writes a goodbye to the socket:
// the position up to which it has sent.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "support/deadline.h"
#include "support/descriptor.h"
#include "support/thread.h"
#include "transport/fabric/transfers.h"

namespace gloo_rocm {

/// All its functions need the endpoint's lock.
class FabricStream {
 public:
  /// How far a sender may be ahead of the reader.
  static constexpr std::uint64_t kWindow = 2 << 20;

  using Fragments = std::map<std::uint64_t, Fragment>;

  FabricStream(FabricTransfers& transfers, int peer, std::uint64_t key)
      : transfers_(transfers), peer_(peer), route_{key} {}
  FabricStream(const FabricStream&) = delete;
  FabricStream& operator=(const FabricStream&) = delete;
  ~FabricStream();

  std::uint64_t key() const { return route_.key; }

  // The set-up.

  /// Throws Error.
  void connect(const std::string& address, std::uint64_t peer_key);
  void greet() { send_header(FabricHeader::Kind::greeting); }
  bool has_heard_from_peer() const { return has_heard_; }

  /// Why a transfer has failed, or nothing.
  const std::string& error() const { return error_; }

  void keep_socket(Descriptor socket) { socket_ = std::move(socket); }

  /// It is notified of whatever may let a send or a receive go on.
  void set_notifier(Notifier& notifier) { notifier_ = &notifier; }
  void notify() const {
    if (notifier_ != nullptr) notifier_->notify();
  }

  // Sending. These throw LinkError once the peer can no longer be reached.

  /// For the next fragment, of `bytes` at most. Null if it has to wait.
  FabricTransfer* take_buffer(std::size_t bytes);

  /// The buffer's payload has been filled with the next part of the message.
  void send(FabricTransfer& buffer, const Envelope& message, bool is_last);

  /// Called until it is done. The result is empty if the message must go in fragments after all.
  std::optional<Progress> send_in_place(const Label& label, const Outgoing& message);

  /// While this is set, next() holds back what the peer has done after receiving the message that
  /// waits for flush(): its replies, and its leaving. The caller expects its send to end first.
  void set_send_awaits_flush(bool awaits) { send_awaits_flush_ = awaits; }

  /// Called until it returns true: this rank may then exit without the peer losing anything.
  bool flush();

  // Receiving.

  /// Null if the next fragment has yet to arrive. Throws LinkError if it never will.
  const Fragment* next() const;

  /// Removes next(). Its payload stays in place until give_back().
  Fragments::node_type take();
  bool try_to_lend(const Fragment& taken) {
    return taken.buffer == nullptr || transfers_.try_to_lend(*taken.buffer);
  }
  void give_back(Fragments::node_type fragment) noexcept;

  /// Answers the offer that is next(). Once accepted, the message is landing until land() is true.
  void answer_offer(const Incoming& message);
  bool is_landing() const { return landing_ != Landing::none; }
  bool land();

  /// Withdraws from the transfers in place, as far as the provider allows.
  void abandon() noexcept { transfers_.cancel(key()); }

  // Events.

  Fragment* on_message(const FabricHeader& header, std::span<const std::byte> payload);
  void on_end(FabricTransfer::Role role, std::size_t received, int error);
  void fail(const std::string& cause);

  /// The socket is readable. Returns false if the peer has gone without a goodbye.
  bool on_socket_event();

  /// A link that is broken waits a little for what is still on its way. Ends it if that time is up,
  /// and otherwise returns when to call again.
  Deadline end_if_due();
  bool is_draining() const { return drain_until_.has_value(); }

 private:
  enum class Offer : std::uint8_t { none, made, accepted, declined, sent, landed };
  enum class Landing : std::uint8_t { none, pending, done };

  FabricHeader make_header(FabricHeader::Kind kind);
  FabricHeader make_fragment(FabricHeader::Kind kind, const Envelope& message, std::size_t bytes);
  void send_header(FabricHeader::Kind kind, std::uint32_t tag = 0);
  void answer_query();
  bool may_send() const;
  Fragment* on_fragment(const FabricHeader& header, std::span<const std::byte> payload);
  void begin_draining(std::chrono::milliseconds time);
  [[noreturn]] void throw_end() const;

  FabricTransfers& transfers_;
  const int peer_;
  FabricTransfers::Route route_;
  std::uint64_t peer_key_ = 0;
  Descriptor socket_;
  Notifier* notifier_ = nullptr;
  bool has_heard_ = false;

  // Positions of what this rank sends.
  std::uint64_t sent_ = 0;
  std::uint64_t peer_arrived_ = 0;
  std::uint64_t peer_read_ = 0;
  std::uint64_t queried_ = 0;
  int sends_in_flight_ = 0;
  bool send_awaits_flush_ = false;
  Offer offer_ = Offer::none;
  std::uint32_t offer_tag_ = 0;

  // Positions of what it receives.
  Fragments fragments_;
  std::uint64_t arrived_ = 0;
  std::uint64_t read_ = 0;
  std::uint64_t reported_arrived_ = 0;
  std::uint64_t reported_read_ = 0;
  std::uint64_t peer_queried_ = 0;
  Landing landing_ = Landing::none;
  std::size_t landing_bytes_ = 0;

  bool is_peer_gone_ = false;
  std::optional<std::uint64_t> peer_sent_;  // From its goodbye.
  std::string error_;
  std::optional<Deadline> drain_until_;
  bool has_ended_ = false;
};

}  // namespace gloo_rocm
