// A communicator's use of the plan kernel and the message kernel, on one GPU.
//
// The caller of an enqueued call launches the kernels itself, and leaves a record for the engine.
// The engine may also reserve the queue while it is idle, and run a call of its own.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/stream/queue_inbox.h"
#include "gloo_rocm/stream/queue_setup.h"

namespace gloo_rocm {

/// The task that allgathers a stage's exchange.
Task allgather_in_place(std::span<std::byte> all, Group group);

/// Thread-safe.
class StreamQueue {
 public:
  /// Stores the algorithm of each call in `last_algorithm`.
  StreamQueue(Connections& connections, std::atomic<Algorithm>& last_algorithm,
              std::function<void()> wake_engine)
      : connections_(connections),
        last_algorithm_(last_algorithm),
        inbox_(std::move(wake_engine)) {}

  /// Null until the queue has a GPU.
  QueueControl* control() const { return inbox_.control(); }

  /// Null until the set-up is done.
  const Neighbourhood* neighbourhood() const { return inbox_.neighbourhood(); }

  QueueInbox& inbox() { return inbox_; }
  const QueueInbox& inbox() const { return inbox_; }
  KernelFailure kernel_failure() const;
  void throw_kernel_failure() const;

  // For callers.

  /// Ties the queue to `device`, unless it has a GPU. Returns the number of the queue's GPU.
  int bind(Device& device);
  std::optional<int> gpu() const { return gpu_ < 0 ? std::nullopt : std::optional<int>(gpu_); }

  /// A runtime that loaded a kernel at its launch might wait for a kernel that waits for that
  /// launch. So nothing may be enqueued before this is true.
  bool are_kernels_loaded() { return device_->are_kernels_loaded(); }

  /// Waits for the reservation that the set-up needs.
  void reserve();

  void enqueue(const CollectiveCall& call, std::span<const Task> tasks, void* stream);

  /// Fails for a moment, while another thread is in the last stage of the set-up.
  bool try_to_enqueue(const P2pCall& message, void* stream);

  /// The same, but the caller links the entry into its lane, and then launches the batch through
  /// any queue on this GPU.
  LaneEntry* try_to_add_to_batch(const P2pCall& message, void* stream, unsigned lane);
  void launch(const BatchArguments& batch, void* stream);

  // For whoever has the reservation. These never block, since the engine may be needed to unblock a
  // caller's launch.

  /// Fails unless the queue is idle and has no graphs, and is on `device` or can be tied to it.
  /// With null, any GPU will do. Returns the number of the collectives that have been enqueued.
  std::optional<std::uint32_t> try_to_reserve(Device* device);
  void release() noexcept;

  /// As in QueueSetup. The exchange is empty once the set-up is done.
  std::span<std::byte> setup_exchange();
  bool prepare_setup_stage();
  void end_setup_stage();

  /// These three need the set-up to be done.
  const std::string& obstacle() const { return setup_->obstacle(); }
  bool has_windows() const { return obstacle().empty() && neighbourhood()->window_bytes > 0; }
  std::byte* bucket() const { return setup_->memory().bucket; }

  /// Returns no run if it is to be tried again.
  std::pair<std::unique_ptr<YieldingRun>, std::shared_ptr<const ProxiedTask>> try_to_start(
      const Task& task, const CallHeader& header);

 private:
  void attach(Device& device);
  std::unique_lock<std::mutex> lock_unreserved();
  PlannedTask plan(const Task& task);
  std::shared_ptr<const ProxiedTask> proxied_part(const Task& task,
                                                  const PlannedTask& planned) const;
  LaneEntry* try_to_post(const P2pCall& message, void* stream, unsigned lane);
  bool is_idle() const;
  bool may_end_silently(const PlanArguments& arguments) const;
  void order_after_last(const Task& task, const PlanArguments& arguments,
                        const StreamState& stream);

  Connections& connections_;
  std::atomic<Algorithm>& last_algorithm_;

  // Launches happen under this lock. A launch may block, so the engine only ever tries the lock.
  std::mutex mutex_;
  std::atomic<bool> is_reserved_ = false;
  std::atomic<int> gpu_ = -1;
  std::unique_ptr<QueueDevice> device_;
  std::optional<PinnedArena> arena_;
  std::optional<QueueSetup> setup_;
  std::optional<Launcher> launcher_;
  const StagingRing* message_rings_ = nullptr;
  std::uint32_t turn_ = 0;
  std::uint32_t captured_ = 0;
  std::uint32_t calls_ = 0;
  std::uint64_t last_stream_ = 0;
  StreamState last_captured_;
  std::uint64_t serial_ = 0;

  QueueInbox inbox_;  // Its records hold pieces of the arena.
};

}  // namespace gloo_rocm
