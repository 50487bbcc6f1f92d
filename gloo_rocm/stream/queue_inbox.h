// What the callers of enqueued calls hand to the engine, which watches their kernels, keeps their
// timeouts and is their proxy.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "gloo_rocm/stream/message_record.h"
#include "gloo_rocm/stream/queue_planner.h"

namespace gloo_rocm {

/// What the proxy needs to move one launch's transfers.
struct ProxiedTask {
  PlannedTask planned;
  Layout layout;
  bool is_uneven;
  const StagingRing* ring;
};

/// One task of an enqueued collective.
struct LaunchRecord {
  static constexpr std::uint32_t kCaptured = 1U << 31;

  std::uint32_t id;  ///< With kCaptured, the other bits count the captured launches from 0.
  std::uint32_t turn;
  bool may_end_silently;
  std::uint64_t serial;  ///< Counts launches and messages.
  CallHeader header;
  std::chrono::milliseconds timeout;
  std::shared_ptr<std::byte> far_table;
  std::shared_ptr<const ProxiedTask> proxied;
  std::optional<RealClock::time_point> began{};  ///< Set only for a traced call's last launch.
};

/// Thread-safe.
class QueueInbox {
 public:
  struct Items {
    std::vector<LaunchRecord> launches;
    std::vector<MessageRecord> messages;
    std::exception_ptr error;  ///< A caller has failed in the middle of a call.
  };

  explicit QueueInbox(std::function<void()> wake_engine) : wake_engine_(std::move(wake_engine)) {}

  QueueControl* control() const { return control_; }
  const Neighbourhood* neighbourhood() const { return neighbourhood_; }

  // For callers. A record is posted before its launch, which may block until the engine has served
  // earlier kernels.

  void publish(QueueControl* control);
  void publish(const Neighbourhood* neighbourhood);
  void post(LaunchRecord launch, bool is_on_stream_of_last);
  void post(MessageRecord message);
  void post(const std::exception_ptr& error);

  /// Enqueued collectives have numbers of their own, and each refusal of an untagged collective
  /// counts among them too. Any thread may call these.
  void count_refusal();
  std::uint32_t refusals() const { return refusals_; }

  /// Makes the launches so far tell the host of their ends, unless they have started. The last of
  /// them always does. Returns the last serial number that has been posted. For any thread.
  std::uint64_t request_reports();

  // For the engine.

  bool is_watched() const { return is_watched_; }
  bool has_items() const { return has_items_; }

  /// Swaps them with `items`, which must be empty, so that both keep their capacity.
  void take(Items& items);

  /// Fails if there are items.
  void try_to_stop_watching();

  /// Neither undoes abort_kernels().
  void beat(std::uint32_t heartbeat);
  void set_gates_open(bool is_open);

  /// Makes every call of a graph fail, unless it has started.
  void stop_replays() const noexcept;

  /// Ends every wait of every kernel and stream, now and from now on. Any thread may call it.
  void abort_kernels() noexcept;

 private:
  template <class Add>
  void post(bool needs_host, Add add);
  void write_abort() const noexcept;
  void write_refusals() const;
  void write_followed_turns(std::uint32_t count) const;

  const std::function<void()> wake_engine_;
  std::mutex mutex_;
  Items items_;
  bool is_aborted_ = false;
  std::uint64_t last_serial_ = 0;
  std::chrono::milliseconds last_timeout_{};
  std::optional<std::uint32_t> first_turn_on_stream_;  // Since reports were last requested.
  std::atomic<std::uint32_t> refusals_ = 0;
  std::atomic<bool> has_items_ = false;
  std::atomic<bool> is_watched_ = false;
  std::atomic<QueueControl*> control_ = nullptr;
  std::atomic<const Neighbourhood*> neighbourhood_ = nullptr;
};

}  // namespace gloo_rocm
