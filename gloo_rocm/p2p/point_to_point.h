// Runs a communicator's sends and receives, without ever blocking: it matches them by peer and tag,
// and has a line to each peer that it has dealt with.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "gloo_rocm/core/pending_buffers.h"
#include "gloo_rocm/group/connections.h"
#include "gloo_rocm/p2p/matcher.h"

namespace gloo_rocm {

/// "recv (float32 x 8, from rank 1, tag 5)".
std::string describe(const P2pCall& message);

class PointToPoint final : private P2pChannel::Observer {
 public:
  explicit PointToPoint(Mesh& mesh);
  PointToPoint(const PointToPoint&) = delete;
  PointToPoint& operator=(const PointToPoint&) = delete;
  ~PointToPoint() { linger(); }

  /// If it throws, the message is not one of this mailbox's, which must be abandoned.
  void add(P2pCall& message);

  /// The mesh has a new link for messages.
  void open_line(int peer);

  bool is_idle() const { return pending_.empty() && (filling_ == 0 || is_closing_); }
  bool is_sending() const { return sends_ > 0; }
  bool needs_attention() const { return !is_idle() || is_thorough_; }

  /// These do what those of Collectives do.
  bool advance();
  Deadline watch(std::vector<pollfd>& events);
  void unwatch(std::span<const pollfd> events);
  void check_timeouts();
  std::string context() const;
  void abandon() noexcept;
  void fail_all(const std::exception_ptr& error) noexcept;

  /// Adds the ranks that pending messages wait for.
  void name_awaited(std::vector<int>& ranks) const;

  /// From now on every send counts as awaited, and what nobody has asked for is not worth waiting
  /// for.
  void begin_closing() { is_closing_ = true; }

  /// Cancels all receives if nothing else is left, and none of them has a message. True if it did.
  bool cancel_unmatched();

  /// Waits until closing the links would lose nothing that has been sent.
  void linger() noexcept;

 private:
  struct Correspondent {
    Correspondent(int peer, P2pChannel::Observer& observer) : channel(peer, observer) {}

    P2pChannel channel;
    bool is_wanted = false;
    Clock::time_point last_moved;
  };

  Correspondent& correspondent(int peer);
  void post(P2pCall& message);
  void match(P2pCall& receive, std::shared_ptr<IncomingMessage> incoming);
  bool deliver(const std::shared_ptr<IncomingMessage>& incoming);
  bool unload(const IncomingMessage& incoming);
  void take_in(const std::shared_ptr<IncomingMessage>& offer);
  bool relieve_senders();
  void check_for_deaths();
  bool move_lines(bool is_thorough);

  void on_arrival(std::shared_ptr<IncomingMessage> incoming) override;
  void on_buffered(const IncomingMessage& /*buffer*/) override { --filling_; }
  void on_done(P2pCall& message) override { finish(message, nullptr); }
  void finish(P2pCall& message, const std::exception_ptr& error) noexcept;

  Mesh& mesh_;
  const std::shared_ptr<PendingBuffers> pending_buffers_;
  std::list<P2pCall*> pending_;
  std::map<int, Correspondent> correspondents_;
  std::size_t sends_ = 0;
  Matcher matcher_;

  std::list<std::shared_ptr<IncomingMessage>>
      matched_;  // Not yet granted, or held and not yet copied.
  const IncomingMessage* unloading_ = nullptr;
  std::optional<ChunkStager> unloader_;
  std::size_t unloaded_ = 0;

  std::list<std::shared_ptr<IncomingMessage>> offers_;  // Neither matched nor granted.
  std::size_t relieved_bytes_ = 0;
  std::size_t filling_ = 0;  // Granted unasked, and not yet whole.

  bool is_thorough_ = false;  // A sleep comes next, so every line must be read.
  Deadline next_timeout_ = Deadline::never();
  Clock::time_point last_moved_;
  bool is_closing_ = false;
  const P2pCall* at_fault_ = nullptr;
};

}  // namespace gloo_rocm
