// The messages between this rank and one peer.
//
// A small message is sent whole, on credit that comes back once it has been received. Any other is
// only offered, and follows in chunks when the receiver grants it. So the receiver can always read
// on, past messages that nobody has asked for, and what it has to keep of those is bounded.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gloo_rocm/p2p/port.h"

namespace gloo_rocm {

/// A message that a peer has sent or offered.
struct IncomingMessage {
  int peer = 0;
  std::uint64_t tag = 0;
  std::size_t size = 0;

  /// Its number among the peer's offers, if it is one.
  std::optional<std::uint64_t> rts{};

  /// The payload, if that comes before the message has been asked for.
  std::optional<std::vector<std::byte>> buffer{};
  bool is_complete = false;

  P2pCall* receiver = nullptr;
  std::list<std::shared_ptr<IncomingMessage>>::iterator place{};  ///< For the mailbox.
};

class P2pChannel {
 public:
  /// What a line has to tell.
  class Observer {
   public:
    virtual void on_arrival(std::shared_ptr<IncomingMessage> incoming) = 0;
    virtual void on_buffered(const IncomingMessage& buffer) = 0;
    virtual void on_done(P2pCall& message) = 0;

   protected:
    ~Observer() = default;
  };

  P2pChannel(int peer, Observer& observer) : peer_(peer), observer_(observer) {}

  void open(Links& links) { links_ = &links; }
  bool is_open() const { return links_ != nullptr; }

  void send(P2pCall& message) { unannounced_.push_back(&message); }

  /// Asks for an offer's payload, for its `buffer` if it has that, and otherwise for its receiver.
  void send_cts(std::shared_ptr<IncomingMessage> incoming);

  /// Frees the credit that a message has come on.
  void return_credit(const IncomingMessage& incoming) { owed_ += cost_of(incoming.size); }

  /// Whether a message under way needs the peer to act.
  bool is_busy() const { return is_sending() || !awaited_.empty() || sink_; }

  /// Each returns whether anything has moved. Unless `has_receive`, it reads only if the
  /// messages under way need that.
  bool read(bool has_receive);
  bool write();

  /// Throws LinkError if the link is broken and something needs it: a message under way, or a
  /// receive.
  void check(bool is_awaited) const;

  void watch(std::vector<pollfd>& events);
  void unwatch(std::span<const pollfd> events);
  bool awaits_gpu() const;

  /// The size of the largest offer that a thread is waiting to see granted.
  std::size_t largest_awaited_offer(bool are_all_awaited) const;

  /// Before the link is closed.
  void linger(Deadline deadline);

 private:
  enum class Kind : std::uint8_t { whole, offer, grant, chunk, refund };

  static constexpr std::size_t kLargestWhole = 16 << 10;
  static constexpr std::size_t kCredit = 64 << 10;
  static constexpr std::size_t kMostOffers = 16384;

  /// With what it takes to keep track of a message.
  static constexpr std::size_t cost_of(std::size_t size) { return size + 256; }

  // `number` is a tag, an offer's number or a refund. Only an offer has a `size`.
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
  void announce(P2pCall& message);
  bool choose_chunk();
  void end_frame(const OutgoingFrame& frame);

  bool read_frame();
  Extent room_for(const Envelope& envelope);
  void take_frame(const Label& label);
  void end_filling();
  void require(bool holds) const;

  const int peer_;
  Observer& observer_;
  Links* links_ = nullptr;
  std::optional<std::string> write_error_;
  std::optional<std::string> read_error_;

  // Outgoing messages, in the order of their stages.
  std::deque<P2pCall*> unannounced_;
  std::map<std::uint64_t, P2pCall*> offered_;
  std::deque<std::pair<std::uint64_t, P2pCall*>> granted_;
  std::pair<std::uint64_t, P2pCall*> streaming_{};
  std::optional<ChunkStager> source_;
  std::optional<OutgoingFrame> outgoing_;
  std::uint64_t offers_made_ = 0;
  std::size_t credit_ = kCredit;
  bool has_sent_ = false;

  // Incoming ones.
  std::deque<std::uint64_t> unsent_grants_;
  std::map<std::uint64_t, std::shared_ptr<IncomingMessage>> awaited_;
  std::shared_ptr<IncomingMessage> filling_;  // By chunks.
  std::optional<ChunkStager> sink_;
  bool is_filled_ = false;  // Its last chunk has come; an empty message has one too.
  std::shared_ptr<IncomingMessage> arriving_;  // Whole.
  std::optional<IncomingFrame> incoming_;
  std::uint64_t offers_seen_ = 0;
  std::size_t open_offers_ = 0;
  std::size_t lent_ = 0;  // Of the peer's credit, with what is owed.
  std::size_t owed_ = 0;
};

}  // namespace gloo_rocm
