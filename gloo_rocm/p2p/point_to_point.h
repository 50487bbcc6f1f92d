// Runs a communicator's sends and receives without ever blocking. It matches receives with messages
// by peer and tag, and keeps a channel for each peer that this rank has dealt with.
//
// A call whose peer has gone, or that times out before its other end exists, fails alone
// (message_failures.cc). Any other error is thrown, and fails the communicator.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "gloo_rocm/group/connections.h"
#include "gloo_rocm/p2p/awaited_messages.h"
#include "gloo_rocm/p2p/channel.h"
#include "gloo_rocm/p2p/matcher.h"
#include "gloo_rocm/p2p/overdue_messages.h"
#include "gloo_rocm/p2p/sender_search.h"
#include "gloo_rocm/p2p/unexpected_room.h"
#include "support/remote_error.h"

namespace gloo_rocm {

/// For example "rank 1", or "any of ranks 1 and 3".
std::string describe_peer(const P2pCall& call);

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
  ~PointToPoint() = default;

  /// If this throws, `call` has not been added, and the caller must go on to abandon().
  void add(P2pCall& call);

  /// Call when a thread has begun to wait for a pending call.
  void note_awaited(P2pCall& call) noexcept { make_fresh(call); }

  /// As in Work. Each returns false for a call that it does not apply to.
  bool cancel(P2pCall& call);
  bool detach_buffer(P2pCall& call);
  bool set_timeout(P2pCall& call, std::chrono::milliseconds timeout);

  /// Reads what has arrived from all peers, so that a receive can choose among their messages.
  void read_all() { advance_channels(/*is_about_to_sleep=*/true); }

  /// Call when a new link for messages to `peer` exists.
  void open_channel(int peer);

  bool is_idle() const {
    return pending_.empty() && (is_closing_ || buffers_filling_ == 0) && !owes_notice();
  }
  bool owes_notice() const { return owes_notice_ && !end_of_notices_.has_passed(); }
  bool is_sending() const { return pending_sends_ > 0; }
  Clock::time_point last_progress() const { return last_progress_; }
  bool needs_advance() const { return !is_idle() || is_about_to_sleep_; }

  /// Whether the peer of some send cannot know of it yet.
  bool has_queued_sends() const;

  /// Does what can be done without waiting. Returns whether it made progress.
  bool advance();

  /// Before a sleep: adds the events to wake for, and returns when to wake at the latest.
  Deadline watch(std::vector<pollfd>& events);
  void unwatch(std::span<const pollfd> events);

  /// The ranks that pending calls are waiting for.
  std::vector<int> awaited() const;

  /// Looks at which calls have a thread waiting for them.
  void find_awaited();

  /// These know only the calls that find_awaited() has found, and tell of the oldest.
  Wait wait() const;
  bool awaits_match() const;
  std::optional<std::uint64_t> current_number() const;
  std::string describe_current() const { return describe(*awaited_calls_.oldest()); }

  /// Finds the calls that have made no progress for their timeout. Throws CallTimeout for a call
  /// that cannot fail alone.
  void check_stall();

  /// Call whenever this rank starts a call. A shrink after that is not due to an earlier timeout.
  void forget_timeout() noexcept {
    if (!has_timed_out_) return;
    has_timed_out_ = false;
    connections_.set_message_timeout(nullptr);
  }

  /// The start of an error's message: which call failed, and on which rank.
  std::string error_context() const;

  /// Sentences for the message of a timeout, on the limits that hold up other ranks' sends.
  std::string describe_limits() const;

  /// After a failure: abandon() stops writing to the calls' buffers, and fail_all() ends the calls.
  void abandon() noexcept;
  void fail_all(const std::exception_ptr& error) noexcept;

  /// While this is set, the peers are told that this rank starts no further send.
  void set_leaving(bool is_leaving) noexcept;

  /// From now on every call counts as awaited, and is_idle() ignores unexpected messages.
  void begin_closing() noexcept;

  /// Gives up the sends that have not been asked for by then.
  void cancel_sends_at(Deadline deadline) { end_of_sends_ = deadline; }

  /// If only unmatched receives are pending, cancels them all and returns true.
  bool cancel_unmatched();

 private:
  struct PeerState {
    PeerState(int peer, P2pChannel::Observer& observer) : channel(peer, observer) {}

    P2pChannel channel;
    std::optional<std::chrono::milliseconds> link_timeout;  // Set once this rank needs the link.
    bool is_drained = false;  // This step has found nothing more to read.

    // Whether the peer was leaving, and whether its link had ended, at check_named_senders().
    std::pair<bool, bool> last_departure;

    // Once the link is broken.
    bool has_lost_messages = false;
    std::vector<P2pCall*> lost_calls;  // They wait until it is known that the peer is gone.
    std::optional<RankSearch> search;
    bool is_gone = false;

    // Set while calls wait for a better cause than that the peer is leaving, or has gone.
    std::optional<Deadline> end_of_grace;
  };

  // Posting, matching and delivery.

  PeerState& state_of(int peer);
  P2pChannel& channel_of(const IncomingMessage& message) { return peers_.at(message.peer).channel; }
  PeerState& need_link(int peer, const P2pCall& call);
  void request_link(int peer, PeerState& state);
  bool names_some_senders(const P2pCall& call) const;
  void post_receive(P2pCall& receive);
  void match(P2pCall& receive, IncomingMessage& message);
  bool advance_channels(bool is_about_to_sleep);
  bool deliver_matched(bool tries_all);
  bool deliver(IncomingMessage& message);
  bool copy_to_receiver(const IncomingMessage& message);
  void make_void(IncomingMessage& message, IncomingMessage::State state);
  void finish(P2pCall& call, const std::exception_ptr& error) noexcept;

  void on_arrival(IncomingMessage& message) override;
  void on_buffered(IncomingMessage& message) override;
  void on_done(P2pCall& call) override { finish(call, nullptr); }
  void on_cancel(IncomingMessage& message) override {
    make_void(message, IncomingMessage::State::cancelled);
  }
  void on_probe(IncomingMessage& message, CycleProbe probe) override;

  // Waiting.

  void add_fresh(P2pCall& call) noexcept;
  void remove_pending(P2pCall& call) noexcept;
  void make_fresh(P2pCall& call) noexcept;
  void begin_waiting(P2pCall& call);
  void start_timer(P2pCall& call);
  void stop_waiting(P2pCall& call) noexcept;
  Deadline end_of_linger(const P2pCall& call) const;
  std::optional<std::size_t> largest_blocked_send() const;
  void receive_into_buffer(IncomingMessage& message, bool breaks_cycle = false);
  bool buffer_unexpected();

  // Failures.

  bool try_to_withdraw(P2pCall& call);
  void fail_alone(P2pCall& call, const std::exception_ptr& cause);
  void fail_receives(const std::vector<P2pCall*>& receives, const std::exception_ptr& cause);
  void time_out(P2pCall& call);
  bool end_overdue();
  void on_void_message(IncomingMessage& message);
  bool settle_void_matches();
  void lose(P2pCall& call, int peer);
  bool check_broken_link(int peer, PeerState& state);
  bool check_peer(int peer, PeerState& state);
  bool check_for_senders();
  bool has_lost_senders(const P2pCall& call) const;
  bool check_named_senders();
  std::exception_ptr no_sender_is_left(int blamed) const;
  bool end_lingering();
  bool check_before_sleep();
  std::vector<P2pCall*> blocking_receives_from(int peer) const;
  std::string describe_deaths(int except) const;

  Connections& connections_;
  const std::shared_ptr<PendingBuffers> pending_buffers_;
  std::map<int, PeerState> peers_;
  Matcher matcher_;

  // The calls from `first_fresh_` on have been added or awaited since the last find_awaited(). Most
  // calls end before the next one, so only that starts timers and looks at who is waiting.
  IntrusiveList<P2pCall> pending_;
  IntrusiveList<P2pCall>::Iterator first_fresh_ = pending_.end();
  std::size_t pending_sends_ = 0;
  std::multimap<Deadline, P2pCall*> timers_;
  Deadline first_untimed_ = Deadline::never();      // The earliest deadline that has no timer.
  std::multimap<int, P2pCall*> blocking_receives_;  // By peer. Unmatched when they were awaited.
  AwaitedMessages awaited_calls_;

  // Matched messages that still need their CTS, or the copy out of their buffer.
  IntrusiveList<IncomingMessage> matched_;

  // Matched messages that will never come, by the numbers of their receives.
  std::map<std::uint64_t, IncomingMessage*> void_matches_;

  // The copy of a buffered message to a GPU. One such copy runs at a time.
  const IncomingMessage* uploading_ = nullptr;
  std::unique_ptr<ChunkStager> uploader_;
  std::size_t uploaded_bytes_ = 0;

  UnexpectedRoom room_;
  std::size_t buffers_filling_ = 0;
  bool may_be_in_new_cycle_ = false;
  std::uint32_t own_probes_ = 0;
  std::map<int, std::uint32_t> last_probes_;  // The serial that was last passed on, by origin.

  OverdueMessages overdue_{connections_};
  std::optional<SenderSearch> sender_search_;
  std::optional<Deadline> end_of_senders_grace_;  // As in PeerState, for receives with `senders`.
  bool has_timed_out_ = false;
  bool owes_notice_ = false;  // Some channel does.

  bool is_about_to_sleep_ = false;  // The next advance() must read every channel.
  Clock::time_point last_progress_;
  bool is_leaving_ = false;
  bool is_closing_ = false;
  Clock::time_point start_of_closing_;
  Deadline end_of_notices_ = Deadline::never();
  Deadline end_of_sends_ = Deadline::never();
  Deadline end_of_linger_ = Deadline::never();  // The earliest among the calls.
  const P2pCall* failed_call_ = nullptr;
};

}  // namespace gloo_rocm
