// The point-to-point protocol between this rank and one peer.
//
// A small message is sent eagerly, against credit that the receiver returns once it has consumed
// the message. For any other message the sender posts a request to send (RTS), and the payload
// follows in chunks after the receiver's clear to send (CTS). So the receiver can always read past
// unexpected messages, and the memory that those messages take is bounded. Until it has the CTS,
// the sender may cancel the message.
//
// A synchronous message gets its CTS only from a receive, and gets one even if it is eager. It is
// not eager while an earlier payload is outstanding, so such messages end in the order in which
// they are matched.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/p2p/incoming_message.h"

namespace gloo_rocm {

/// It travels along sends that threads are waiting for. If it returns, those sends form a cycle.
struct CycleProbe {
  std::uint16_t origin;
  std::uint32_t serial;
};

class P2pChannel {
 public:
  static constexpr std::size_t kMostUnansweredRts = 1 << 18;

  class Observer {
   public:
    /// An eager message or an RTS has arrived.
    virtual void on_arrival(IncomingMessage& message) = 0;

    /// The payload that a CTS asked for has arrived in the message's buffer.
    virtual void on_buffered(IncomingMessage& message) = 0;

    /// A send has left, or a payload has arrived in the memory of its receive.
    virtual void on_done(P2pCall& call) = 0;

    /// The peer has cancelled a message whose payload has not begun to arrive.
    virtual void on_cancel(IncomingMessage& message) = 0;

    /// The peer is waiting for the CTS of an announced message.
    virtual void on_probe(IncomingMessage& message, CycleProbe probe) = 0;

   protected:
    ~Observer() = default;
  };

  P2pChannel(int peer, Observer& observer) : peer_(peer), observer_(observer) {}

  /// The two may be the same.
  void open(Links& in, Links& out) { in_ = &in, out_ = &out; }
  bool is_open() const { return in_ != nullptr; }

  /// Both return whether they made progress. Unless a receive is posted for this peer
  /// (`has_receive`), read() reads only if a message in flight needs an answer.
  bool read(bool has_receive);
  bool write();

  /// When a message last made progress. A probe or a cancellation is no progress.
  Clock::time_point last_progress() const { return last_progress_; }

  /// Whether a message in flight needs the peer to act.
  bool is_busy() const { return is_sending() || awaited_payloads_ > 0; }

  void watch(std::vector<pollfd>& events);
  void unwatch(std::span<const pollfd> events);
  bool awaits_gpu() const;

  // Sending.

  void send(P2pCall& call) { queued_sends_.push_back(&call); }
  bool has_queued_sends() const { return !queued_sends_.empty(); }

  /// Call once the send's `is_blocking` is set.
  void note_blocking(P2pCall& call);

  /// The size of the largest blocking send that lacks its CTS.
  std::optional<std::size_t> largest_blocked_send() const;

  /// Does nothing unless there is such a send.
  void send_probe(CycleProbe probe);

  /// Gives a send up, unless its payload is on its way. The peer then never receives it. But an
  /// eager send that waits for its CTS is given up too, and may still be received.
  bool try_to_cancel(P2pCall& call);

  /// As Work::detach_buffer().
  bool try_to_detach(P2pCall& call);

  /// While this is set, the peer is told that no message follows those that are queued.
  void set_leaving(bool is_leaving) { is_leaving_ = is_leaving; }

  /// Whether the peer has yet to be told that a message is cancelled or received, or that this
  /// rank stays.
  bool owes_notice() const;

  // Receiving. A message lives until discard(), or until its payload has reached its receiver.

  /// Answers an RTS. The payload goes to the message's buffer if it has one, else to its receiver.
  void send_cts(IncomingMessage& message);

  /// For a message that is announced or answered, and whose payload will never arrive.
  void make_void(IncomingMessage& message, IncomingMessage::State state);

  /// Destroys a message that is complete or void. If it is eager, it has been received.
  void discard(const IncomingMessage& message);

  std::size_t unanswered_rts() const { return unanswered_rts_; }
  bool is_peer_leaving() const { return is_peer_leaving_; }

  // A broken link is no error in itself: a peer that has left may have sent all that this rank
  // needs, and has no use for returned credit.

  /// Null unless the link is broken. What the peer has sent can still be read until has_ended().
  const LinkError* error() const {
    return read_error_ ? &*read_error_ : write_error_ ? &*write_error_ : nullptr;
  }
  bool has_ended() const { return read_error_.has_value(); }

  /// After an error: removes all sends.
  std::vector<P2pCall*> take_sends();

  /// After has_ended(): the announced and answered messages, which will never be complete.
  std::vector<IncomingMessage*> list_unfinished();

 private:
  // From `cancel` on, a frame is no part of a message's progress.
  enum class Kind : std::uint8_t { eager, rts, cts, chunk, credit, cancel, probe, leaving };

  static constexpr std::size_t kEagerLimit = 16 << 10;
  static constexpr std::size_t kCredit = 64 << 10;

  // The credit that an eager message takes: its payload, and the receiver's bookkeeping.
  static constexpr std::size_t cost_of(std::size_t size) { return size + 256; }

  enum class Mode : std::uint8_t { plain, stream_ordered, synchronous };

  // The first word of a label. The other two words are:
  //   eager: the tag          cts, chunk, cancel, probe: the message's number
  //   rts: tag and size       credit: the bytes returned           leaving: whether it is
  struct Head {
    Kind kind;
    Mode mode = Mode::plain;

    // Those of a CycleProbe. For a synchronous message, the two parts of the time of its send.
    std::uint16_t origin = 0;
    std::uint32_t serial = 0;
  };

  static Label label_of(Head head, std::uint64_t first, std::uint64_t second = 0);
  static Head head_of(const Label& label);
  static Head head_for(Kind kind, const P2pCall& send);

  struct OutgoingFrame {
    Label label;
    Outgoing payload{};
    P2pCall* completes = nullptr;
  };

  struct IncomingFrame {
    Label label;
    Incoming payload;
  };

  bool is_sending() const;
  bool choose_frame();
  bool is_small_payload_next() const;
  bool owes_payload() const { return rts_without_cts_ > 0 || !cleared_sends_.empty() || source_; }
  void start_send(P2pCall& call);
  bool choose_chunk();
  void on_frame_sent(const OutgoingFrame& frame);
  void add_notice(Kind kind, std::uint64_t number);
  P2pCall* stop_awaiting_cts(std::uint64_t number);
  void on_cts(std::uint64_t number);

  bool read_frame();
  IncomingMessage& add_message(const Label& label, std::size_t size);
  IncomingMessage* find_message(std::uint64_t number);
  void open_sink(std::uint64_t number);
  Extent destination_of(const Envelope& envelope);
  void on_frame_received(const Label& label);
  void finish_payload();
  void require(bool is_valid) const;

  const int peer_;
  Observer& observer_;
  Links* in_ = nullptr;
  Links* out_ = nullptr;
  std::optional<LinkError> write_error_;
  std::optional<LinkError> read_error_;
  bool has_progressed_ = false;  // In the current read() or write().
  Clock::time_point last_progress_;
  bool owes_acknowledgement_ = false;

  std::deque<Label> unsent_labels_;  // Frames without a payload, which go before all others.
  std::size_t unsent_notices_ = 0;   // Those that no call of this rank waits for.
  std::optional<OutgoingFrame> outgoing_;
  bool is_leaving_ = false;
  bool has_said_leaving_ = false;

  // Sends, in the order of their stages.
  std::deque<P2pCall*> queued_sends_;
  std::unordered_map<std::uint64_t, P2pCall*> awaiting_cts_;       // By number.
  std::set<std::pair<std::size_t, std::uint64_t>> blocked_sends_;  // Of those: size and number.
  std::size_t rts_without_cts_ = 0;                                // Of those: the sends not eager.
  std::deque<P2pCall*> cleared_sends_;
  P2pCall* current_send_ = nullptr;  // The send that `source_` reads.
  std::unique_ptr<ChunkStager> source_;
  std::size_t unsent_bytes_ = 0;  // Of that send, after the current chunk.
  std::uint64_t messages_sent_ = 0;
  std::size_t credit_ = kCredit;

  // Incoming messages.
  std::unordered_map<std::uint64_t, IncomingMessage> messages_;  // By number.
  std::size_t awaited_payloads_ = 0;  // Those that have had a CTS, and are not complete or void.
  IncomingMessage* chunked_message_ = nullptr;  // The message that `sink_` writes.
  std::unique_ptr<ChunkStager> sink_;
  bool has_last_chunk_ = false;               // Even an empty message has one chunk.
  IncomingMessage* eager_message_ = nullptr;  // The one that is being read.
  std::optional<IncomingFrame> incoming_;
  std::uint64_t messages_received_ = 0;
  std::size_t unanswered_rts_ = 0;
  std::size_t spent_credit_ = 0;  // What the peer has spent and not got back.
  std::size_t owed_credit_ = 0;   // The part of that credit which is free to be returned.
  bool is_peer_leaving_ = false;
};

}  // namespace gloo_rocm
