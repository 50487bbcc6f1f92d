// The state behind a Communicator: its group, its engine and what its calls share.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "gloo_rocm/communicator.h"
#include "gloo_rocm/core/pending_buffers.h"
#include "gloo_rocm/core/settings.h"
#include "gloo_rocm/engine/engine.h"
#include "gloo_rocm/start.h"
#include "support/descriptor.h"

namespace gloo_rocm::detail {

struct EngineList;

/// Thread-safe.
class CommunicatorImpl {
 public:
  /// Returns once all ranks have arrived. It is start_job(), make_world() and finish_start().
  static std::unique_ptr<CommunicatorImpl> start(const Options& options, OwnRendezvous own);
  static std::unique_ptr<CommunicatorImpl> make_world(const std::shared_ptr<Job>& job);
  void finish_start();

  /// For these two, `store` is the caller's own, or null. `group` is the handle on this object.
  static std::unique_ptr<CommunicatorImpl> join(const Options& options, Store* store);
  std::unique_ptr<CommunicatorImpl> grow(Communicator& group, Store* store, int count,
                                         const GrowOptions& options);

  CommunicatorImpl(std::shared_ptr<Job> job, RankMap ranks, std::vector<int> parent_ranks = {});
  CommunicatorImpl(const CommunicatorImpl&) = delete;
  CommunicatorImpl& operator=(const CommunicatorImpl&) = delete;
  ~CommunicatorImpl();

  /// The communicator of `part`, which has been made of these `ranks` of this group.
  std::unique_ptr<CommunicatorImpl> make_part(RankMap part, std::vector<int> ranks) const;

  void run_first_barrier(std::optional<std::chrono::milliseconds> timeout = std::nullopt);

  /// The number of the next attempt at growing.
  std::uint64_t count_growth() { return ++growths_; }

  /// This rank has voted for a larger group, and cannot find out whether the others are using it.
  void doubt_membership() { is_membership_in_doubt_ = true; }

  /// The number of the next split. Only for the thread that drives the engine.
  std::uint64_t count_split() { return ++splits_; }

  std::unique_ptr<CommunicatorImpl> shrink(const ShrinkOptions& options);
  std::unique_ptr<CommunicatorImpl> shrink_to(std::vector<int> ranks, const ShrinkOptions& options);

  Group group() const { return group_; }
  const std::vector<int>& parent_ranks() const { return parent_ranks_; }
  const Connections& connections() const { return engine_->connections(); }
  bool is_always_ordered() const { return settings_.ordered; }
  Engine& engine() const { return *engine_; }

  /// The timeout of a call with these options. Calls `refuse` with a message if it is not positive.
  template <class AnyOptions, class Refuse>
  std::chrono::milliseconds timeout_of(const AnyOptions& options, Refuse refuse) const {
    if (options.timeout && options.timeout->count() <= 0)
      refuse("the timeout must be positive, not ", options.timeout->count(), " ms");
    return options.timeout.value_or(settings_.timeout);
  }

  PendingBuffers& pending_buffers() const { return *pending_buffers_; }

  /// The communicator keeps the GPU open until it is destroyed.
  Device& open_device(int device);

  /// Makes `operation` wait for the work that is queued on `stream` now. The operation runs on the
  /// `device` of the first such call.
  void await_stream(Operation& operation, int device, void* stream);

  /// A collective that is refused on this rank alone still uses up its sequence number. Otherwise
  /// this rank's next collective would be paired with the collective that the other ranks have
  /// started.
  /// `taken` is what take_refusals() has returned for that collective.
  void count_refusal(std::uint64_t tag, std::uint32_t taken = 0);
  std::uint32_t take_refusals(std::uint64_t tag) {
    return has_refusals_ ? remove_refusals(tag) : 0;
  }

 private:
  std::uint32_t remove_refusals(std::uint64_t tag);
  std::vector<int> agree_on_survivors(std::chrono::milliseconds timeout) const;
  std::uint64_t await_roll_call(const std::string& name, const std::vector<int>& members,
                                std::chrono::milliseconds timeout,
                                const std::function<bool()>& is_called_off = {}) const;
  void end_roll_call(const std::string& name) const;
  void stop_monitoring_all_but(const std::vector<int>& members) const;
  std::unique_ptr<CommunicatorImpl> make_beside_parent(const std::string& name,
                                                       const std::vector<int>& members,
                                                       std::chrono::milliseconds timeout) const;
  std::unique_ptr<CommunicatorImpl> make_survivors(const std::string& choice,
                                                   const std::vector<int>& members) const;
  template <class Shrink>
  std::unique_ptr<CommunicatorImpl> shrink_once(const ShrinkOptions& options, Shrink shrink);

  const Group group_;
  const Settings& settings_;
  std::vector<int> parent_ranks_;
  std::atomic<bool> has_shrunk_ = false;
  std::atomic<bool> is_membership_in_doubt_ = false;
  std::uint64_t splits_ = 0;
  std::atomic<std::uint64_t> growths_ = 0;
  const std::shared_ptr<PendingBuffers> pending_buffers_;

  std::mutex refusals_mutex_;
  std::map<std::uint64_t, std::uint32_t> refusals_;  // By tag.
  std::atomic<bool> has_refusals_ = false;

  std::mutex devices_mutex_;
  std::map<int, Device*> devices_;  // The GPUs that this communicator has opened.

  std::shared_ptr<Engine> engine_;
  const std::shared_ptr<EngineList> live_;  // For the exit handler.
  std::list<Engine*>::iterator live_entry_;
};

/// Between a Communicator and its state, for the parts of the API that are not its members.
class Access {
 public:
  static Communicator own(std::unique_ptr<CommunicatorImpl> impl) {
    return Communicator(impl.release());
  }
  static CommunicatorImpl& impl_of(const Communicator& communicator) { return communicator.self(); }
};

}  // namespace gloo_rocm::detail
