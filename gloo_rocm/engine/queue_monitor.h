// The engine's side of enqueued calls. Their kernels run without it. It only watches them through
// pinned memory, keeps their timeouts, starts their proxies, and stops them after a failure.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gloo_rocm/engine/message_waits.h"
#include "gloo_rocm/engine/proxy.h"

namespace gloo_rocm {

/// Ends once the enqueued calls up to this serial number have ended, or with their error.
struct QueueFence : Operation {
  std::uint64_t serial = 0;
  bool* is_busy = nullptr;  ///< If set, it is told whether later calls or replays are under way.
};

/// For the thread that drives the engine. The functions mean the same as in TaggedCollectives.
class QueueMonitor {
 public:
  QueueMonitor(Connections& connections, StreamQueue& queue, PointToPoint& p2p)
      : connections_(connections), queue_(queue), messages_(connections, p2p) {}

  void add(QueueFence& fence) { fences_.push_back(&fence); }

  /// Even an idle monitor needs to advance for a while, and for good once there are graphs.
  bool is_idle() const;
  bool needs_advance() const { return queue_.inbox().is_watched() || !fences_.empty(); }

  bool has_only_receives() const {
    return !queue_.inbox().has_items() && pending_.empty() && !messages_.has_sends() &&
           !waits_.has_sends();
  }

  /// Cancels the receives that are waiting for a neighbour's kernel to start a send. Call it before
  /// any other receive is cancelled, since no replay may take the poison for data.
  void cancel_receives() const;

  /// Whether a call is pending, or a replay may be.
  bool has_calls() const {
    return queue_.inbox().has_items() || !pending_.empty() || !messages_.is_idle() || has_graphs();
  }

  /// Whether a kernel may be waiting for this thread at any moment.
  bool is_worth_spinning() const { return is_proxy_due() || has_proxied_graphs(); }

  bool advance();
  void wake_peers() const {
    if (proxy_) proxy_->wake_peers();
  }
  Deadline watch(std::vector<pollfd>& events);
  void unwatch(std::span<const pollfd> events) const {
    if (proxy_) proxy_->unwatch(events);
  }
  std::vector<int> awaited() const;
  Wait wait() const;
  std::optional<std::uint64_t> current_number() const;
  std::string describe_current() const;
  void check_stall();
  std::string error_context() const;
  void abandon() noexcept;
  void fail_all(const std::exception_ptr& error) noexcept;

  /// From now on a call times out even if its stream has not reached it.
  void begin_closing() {
    is_closing_ = true;
    queue_.inbox().request_reports();
  }

  /// Tells the neighbours that this rank has left, and makes later replays fail.
  void close() noexcept;

  Clock::time_point last_progress() const { return last_progress_; }

 private:
  bool has_graphs() const { return !captured_.empty() || messages_.has_graphs(); }
  bool has_proxied_graphs() const { return has_captured_proxy_ || messages_.is_needed_by_graphs(); }
  bool is_proxy_due() const;
  std::vector<int> awaited_by_collective() const;

  void take_inbox();
  std::deque<LaunchRecord>::const_iterator first_running() const;
  void retire_launches(QueueControl& control);
  bool finish_fences();
  void note_progress();
  void check_neighbours();
  std::string describe_failed_call() const;
  void trace(const LaunchRecord& launch, const std::exception_ptr& error) const noexcept;

  struct CurrentCall {
    const LaunchRecord* launch = nullptr;
    CallHeader header;
  };
  CurrentCall current_call() const;
  bool is_current_call_certain() const;
  const char* or_later(const LaunchRecord& launch) const;

  Connections& connections_;
  StreamQueue& queue_;
  QueueInbox::Items items_;
  std::deque<LaunchRecord> pending_;
  std::deque<LaunchRecord> captured_;
  std::size_t pending_proxied_ = 0;
  bool has_captured_proxy_ = false;
  std::list<QueueFence*> fences_;
  MessageProxy messages_;
  MessageWaits waits_{connections_};
  std::unique_ptr<Proxy> proxy_;  // Made on first use.
  std::uint32_t proxied_run_ = 0;
  bool is_closing_ = false;
  bool is_abandoned_ = false;

  std::uint32_t heartbeat_ = 0;
  std::uint32_t progress_ = 0;
  bool has_moved_ = false;  // Since the last watch().
  Clock::time_point last_progress_;
  bool are_gates_open_ = false;
  std::optional<CallHeader>
      running_;  // As of the last watch(). Its stream may not have reached it.
  StallTimer stall_;
  bool is_stalled_ = false;

  // By neighbour: the heartbeat at which it was first known to be dead or to have left, or 0.
  std::array<std::uint32_t, kMaxNeighbours> gone_since_{};
};

}  // namespace gloo_rocm
