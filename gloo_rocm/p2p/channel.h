// The point-to-point protocol between this rank and one peer.
//
// A small message is sent eagerly, against credit that the receiver returns once it has consumed
// the message. For any other message the sender posts a request to send (RTS), and the payload
// follows in chunks after the receiver's clear to send (CTS). So the receiver can always read past
// unexpected messages, and the memory that those messages take is bounded.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gloo_rocm/core/operation.h"

namespace gloo_rocm {

/// A message from a peer, eager or announced by an RTS. It is "unexpected" until a receive matches.
struct IncomingMessage {
  int peer = 0;
  std::uint64_t tag = 0;
  std::size_t size = 0;

  /// The number of its RTS, counted per peer. An eager message has none.
  std::optional<std::uint64_t> rts{};
  bool is_stream_ordered = false;  ///< As in P2pCall.

  /// Holds the payload, unless the payload goes straight to the receiver's memory.
  std::optional<std::vector<std::byte>> buffer{};
  bool is_complete = false;  ///< The whole payload has arrived.

  P2pCall* receiver = nullptr;
  std::list<std::shared_ptr<IncomingMessage>>::iterator position{};  ///< Among unexpected RTSs.
};

class P2pChannel {
 public:
  class Observer {
   public:
    /// An eager message or an RTS has arrived.
    virtual void on_arrival(std::shared_ptr<IncomingMessage> message) = 0;

    /// The payload that a CTS asked for has arrived in the message's buffer.
    virtual void on_buffered(const IncomingMessage& message) = 0;

    /// A send has left, or a payload has arrived in the memory of its receive.
    virtual void on_done(P2pCall& call) = 0;

   protected:
    ~Observer() = default;
  };

  P2pChannel(int peer, Observer& observer) : peer_(peer), observer_(observer) {}

  void open(Links& links) { links_ = &links; }
  bool is_open() const { return links_ != nullptr; }

  void send(P2pCall& call) { queued_sends_.push_back(&call); }

  /// Answers an RTS. The payload goes to the message's buffer if it has one, else to its receiver.
  void send_cts(std::shared_ptr<IncomingMessage> message);

  /// Call once an eager message has been consumed.
  void return_credit(const IncomingMessage& message) { owed_credit_ += cost_of(message.size); }

  /// Whether a message in flight needs the peer to act.
  bool is_busy() const { return is_sending() || !awaiting_payload_.empty() || sink_; }

  /// Both return whether they made progress. Unless a receive is posted for this peer
  /// (`has_receive`), read() reads only if a message in flight needs an answer.
  bool read(bool has_receive);
  bool write();

  /// Throws LinkError if the link is broken, and a message in flight or a posted receive
  /// (`is_awaited`) needs the link.
  void check(bool is_awaited) const;

  void watch(std::vector<pollfd>& events);
  void unwatch(std::span<const pollfd> events);
  bool awaits_gpu() const;

  /// The size of the largest send that lacks its CTS, and that a thread is waiting for.
  std::size_t largest_blocked_send(bool are_all_awaited) const;

  /// Waits until closing the link would lose nothing that has been sent.
  void linger(Deadline deadline);

 private:
  enum class Kind : std::uint8_t { eager, rts, cts, chunk, credit, stream_ordered_rts };

  static constexpr std::size_t kEagerLimit = 16 << 10;
  static constexpr std::size_t kCredit = 64 << 10;
  static constexpr std::size_t kMostUnansweredRts = 16384;

  // The credit that an eager message takes: its payload, and the receiver's bookkeeping.
  static constexpr std::size_t cost_of(std::size_t size) { return size + 256; }

  // `number` is the tag of an eager message or an RTS, the RTS that a CTS or a chunk belongs to, or
  // the credit that is returned. Only an RTS has a `size`.
  static Label label_of(Kind kind, std::uint64_t number, std::uint64_t size = 0) {
    return {static_cast<std::uint64_t>(kind), number, size};
  }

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
  void start_send(P2pCall& call);
  bool choose_chunk();
  void on_frame_sent(const OutgoingFrame& frame);

  bool read_frame();
  void open_sink(std::uint64_t rts);
  Extent destination_of(const Envelope& envelope);
  void on_frame_received(const Label& label);
  void finish_payload();
  void require(bool is_valid) const;

  const int peer_;
  Observer& observer_;
  Links* links_ = nullptr;
  std::optional<std::string> write_error_;
  std::optional<std::string> read_error_;

  // Sends, in the order of their stages. The numbers are those of their RTSs.
  std::deque<P2pCall*> queued_sends_;
  std::map<std::uint64_t, P2pCall*> awaiting_cts_;
  std::deque<std::pair<std::uint64_t, P2pCall*>> cleared_sends_;
  std::pair<std::uint64_t, P2pCall*> current_send_{};  // The send that `source_` reads.
  std::unique_ptr<ChunkStager> source_;
  std::optional<OutgoingFrame> outgoing_;
  std::uint64_t rts_sent_ = 0;
  std::size_t credit_ = kCredit;
  bool has_sent_ = false;

  // Incoming messages.
  std::deque<Label> unsent_cts_;
  std::map<std::uint64_t, std::shared_ptr<IncomingMessage>> awaiting_payload_;
  std::shared_ptr<IncomingMessage> chunked_message_;  // The message that `sink_` writes.
  std::unique_ptr<ChunkStager> sink_;
  bool has_last_chunk_ = false;  // Even an empty message has one chunk.
  std::shared_ptr<IncomingMessage> eager_message_;
  std::optional<IncomingFrame> incoming_;
  std::uint64_t rts_received_ = 0;
  std::size_t unanswered_rts_ = 0;
  std::size_t spent_credit_ = 0;  // What the peer has spent and not got back.
  std::size_t owed_credit_ = 0;   // The part of that credit which is free to be returned.
};

}  // namespace gloo_rocm
