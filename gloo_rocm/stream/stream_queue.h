// The callers' side of a communicator's enqueued calls. A caller launches the kernels itself, and
// leaves a record for the engine, which watches them, keeps their timeouts and is their proxy.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/stream/message_proxy.h"
#include "gloo_rocm/stream/queue_setup.h"

namespace gloo_rocm {

/// What the proxy needs to move one launch's transfers.
struct ProxiedTask {
  PlannedTask planned;
  Layout layout;
  bool is_uneven;
  std::byte* buffers;
};

/// One task of an enqueued collective.
struct LaunchRecord {
  static constexpr std::uint32_t kCaptured = 1U << 31;

  std::uint32_t id;  ///< With kCaptured, the other bits count the captured launches from 0.
  std::uint32_t turn;
  std::uint64_t serial;  ///< Counts launches and messages.
  CallHeader header;
  std::chrono::milliseconds timeout;
  std::optional<Clock::time_point> began;  ///< Set only for a call's last launch, if it is traced.
  std::shared_ptr<std::byte> far_table;
  std::shared_ptr<const ProxiedTask> proxied;
};

/// What has been enqueued since the engine last looked.
struct QueueNews {
  std::vector<LaunchRecord> launches;
  std::vector<MessageRecord> messages;
  std::exception_ptr error;  ///< A caller has failed in the middle of a call.
};

/// Thread-safe.
class StreamQueue {
 public:
  /// Stores the algorithm of each call in `last_algorithm`.
  StreamQueue(Connections& connections, std::atomic<Algorithm>& last_algorithm,
              std::function<void()> wake_engine)
      : connections_(connections),
        last_algorithm_(last_algorithm),
        wake_engine_(std::move(wake_engine)) {}

  // For callers.

  /// Ties the queue to a GPU, unless it has one. Returns the number of the queue's GPU.
  template <class Open>
  int bind(std::optional<int> gpu, Open open) {
    if (const int bound = gpu_; bound >= 0) return bound;
    const std::lock_guard lock(launch_mutex_);
    if (gpu_ >= 0) return gpu_;
    const int chosen = gpu ? *gpu : device_backend().current_device();
    attach(open(chosen));
    return gpu_ = chosen;
  }

  /// Both may wait, the first time.
  void load_kernels(const SetupWaits& waits);
  void set_up(const SetupWaits& waits);
  bool has_kernels() const { return are_kernels_loaded_; }
  bool is_set_up() const { return neighbourhood_ != nullptr; }

  /// For fused calls, once it is set up.
  std::byte* bucket() const { return bucket_; }

  /// `refusals` counts all the untagged collectives that have been refused.
  void enqueue(const CollectiveCall& call, std::span<const Task> tasks, std::uint32_t refusals,
               void* stream);
  void enqueue(const P2pCall& message, void* stream);
  void fail(const std::exception_ptr& error);

  std::uint64_t last_serial() const { return serial_; }
  bool has_kernel_failed() const;

  // For the engine.

  /// Null until there is one.
  QueueControl* control() const { return control_; }
  const Neighbourhood* neighbourhood() const { return neighbourhood_; }

  bool is_watched() const { return is_watched_; }
  bool has_news() const { return has_news_; }
  void take_news(QueueNews& news);

  /// Fails if there is news.
  void try_to_stop_watching();

  /// Ends every wait of every kernel and stream, now and from now on.
  void abort_kernels() noexcept;

 private:
  void attach(std::unique_ptr<QueueDevice> device);
  void order_after_last(const PlanArguments& arguments, const StreamState& stream);

  template <class Add>
  void post(bool needs_host, Add add);

  Connections& connections_;
  std::atomic<Algorithm>& last_algorithm_;
  const std::function<void()> wake_engine_;

  // Launches happen under this lock, which the engine never takes: a launch may block.
  std::mutex launch_mutex_;
  std::atomic<int> gpu_ = -1;
  std::unique_ptr<QueueDevice> device_;
  std::optional<PinnedArena> arena_;
  std::atomic<bool> are_kernels_loaded_ = false;
  std::mutex setup_mutex_;
  QueueSetup setup_{};
  KernelMemory memory_;
  std::optional<QueuePlanner> planner_;
  std::optional<Launcher> launcher_;
  std::byte* bucket_ = nullptr;
  std::byte* message_rings_ = nullptr;
  std::uint32_t turn_ = 0;
  std::uint32_t captured_ = 0;
  std::uint32_t calls_ = 0;
  std::uint64_t last_stream_ = 0;
  StreamState last_captured_;
  std::atomic<std::uint64_t> serial_ = 0;

  std::atomic<QueueControl*> control_ = nullptr;
  std::atomic<const Neighbourhood*> neighbourhood_ = nullptr;

  std::mutex news_mutex_;
  QueueNews news_;
  bool is_aborted_ = false;
  std::atomic<bool> has_news_ = false;
  std::atomic<bool> is_watched_ = false;
};

}  // namespace gloo_rocm
