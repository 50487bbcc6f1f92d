// Runs a communicator's sends and receives without ever blocking. It matches receives with messages
// by peer and tag, and keeps a channel for each peer that this rank has dealt with.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "gloo_rocm/group/connections.h"
#include "gloo_rocm/p2p/matcher.h"
#include "support/remote_error.h"

namespace gloo_rocm {

/// For example "recv (float32 x 8, from rank 1, tag 5)".
std::string describe(const P2pCall& call);

/// Records a message that has ended, in the trace and in the log.
void record_message(const Connections& connections, const P2pCall& call,
                    RealClock::time_point began, const std::exception_ptr& error) noexcept;

RemoteError size_mismatch(const Connections& connections, int sender, std::uint64_t tag,
                          std::size_t sent_bytes, std::size_t received_bytes);

class PointToPoint final : private P2pChannel::Observer {
 public:
  explicit PointToPoint(Connections& connections);
  PointToPoint(const PointToPoint&) = delete;
  PointToPoint& operator=(const PointToPoint&) = delete;
  ~PointToPoint() { linger(); }

  /// If this throws, `call` has not been added, and the caller must go on to abandon().
  void add(P2pCall& call);

  /// Call when a new link for messages to `peer` exists.
  void open_channel(int peer) { state_of(peer); }

  bool is_idle() const { return pending_.empty() && (buffers_filling_ == 0 || is_closing_); }
  bool is_sending() const { return pending_sends_ > 0; }
  Clock::time_point last_progress() const { return last_progress_; }
  bool needs_advance() const { return !is_idle() || is_about_to_sleep_; }

  /// Does what can be done without waiting. Returns whether it made progress.
  bool advance();

  /// Before a sleep: adds the events to wake for, and returns when to wake at the latest.
  Deadline watch(std::vector<pollfd>& events);
  void unwatch(std::span<const pollfd> events);

  /// The ranks that pending calls are waiting for.
  std::vector<int> awaited() const;

  /// Throws CallTimeout if a call has made no progress for its timeout.
  void check_stall();

  /// The start of an error's message: which call failed, and on which rank.
  std::string error_context() const;

  /// After a failure: abandon() stops writing to the calls' buffers, and fail_all() ends the calls.
  void abandon() noexcept;
  void fail_all(const std::exception_ptr& error) noexcept;

  /// From now on every send counts as awaited, and is_idle() ignores unexpected messages.
  void begin_closing() { is_closing_ = true; }

  /// If only unmatched receives are pending, cancels them all and returns true.
  bool cancel_unmatched();

  /// Waits until closing the links would lose nothing that has been sent.
  void linger() noexcept;

 private:
  struct PeerState {
    PeerState(int peer, P2pChannel::Observer& observer) : channel(peer, observer) {}

    P2pChannel channel;
    bool has_requested_link = false;
    Clock::time_point last_progress;
  };

  PeerState& state_of(int peer);
  void post(P2pCall& call);
  void match(P2pCall& receive, std::shared_ptr<IncomingMessage> message);
  bool advance_channels(bool reads_all);
  bool deliver(const std::shared_ptr<IncomingMessage>& message);
  bool copy_to_receiver(const IncomingMessage& message);
  void receive_into_buffer(const std::shared_ptr<IncomingMessage>& message);
  bool buffer_unexpected();
  void check_for_deaths();

  void on_arrival(std::shared_ptr<IncomingMessage> message) override;
  void on_buffered(const IncomingMessage& /*message*/) override { --buffers_filling_; }
  void on_done(P2pCall& call) override { finish(call, nullptr); }
  void finish(P2pCall& call, const std::exception_ptr& error) noexcept;

  Connections& connections_;
  const std::shared_ptr<PendingBuffers> pending_buffers_;
  std::list<P2pCall*> pending_;
  std::map<int, PeerState> peers_;
  std::size_t pending_sends_ = 0;
  Matcher matcher_;

  // Matched messages that still need their CTS, or the copy out of their buffer.
  std::list<std::shared_ptr<IncomingMessage>> matched_;

  // The copy of a buffered message to a GPU. One such copy runs at a time.
  const IncomingMessage* uploading_ = nullptr;
  std::unique_ptr<ChunkStager> uploader_;
  std::size_t uploaded_bytes_ = 0;

  std::list<std::shared_ptr<IncomingMessage>> unexpected_rts_;  // Neither matched nor answered.
  std::size_t buffered_bytes_ = 0;  // Eager messages do not count: credit bounds those.
  std::size_t buffers_filling_ = 0;

  bool is_about_to_sleep_ = false;  // The next advance() must read every channel.
  Deadline next_timeout_ = Deadline::never();
  Clock::time_point last_progress_;
  bool is_closing_ = false;
  const P2pCall* failed_call_ = nullptr;
};

}  // namespace gloo_rocm
