// What a Communicator is a handle on.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "gloo_rocm/core/pending_buffers.h"
#include "gloo_rocm/core/settings.h"
#include "gloo_rocm/engine/engine.h"
#include "gloo_rocm/exit_duty.h"
#include "gloo_rocm/store.h"
#include "support/descriptor.h"

namespace gloo_rocm::detail {

/// Thread-safe.
class CommunicatorImpl {
 public:
  /// Returns once all ranks have arrived. Without `own_store`, they meet in that of the options.
  static std::unique_ptr<CommunicatorImpl> join(const Options& options, Store* own_store);

  CommunicatorImpl(std::shared_ptr<Switchboard> switchboard, Directory directory);
  CommunicatorImpl(const CommunicatorImpl&) = delete;
  CommunicatorImpl& operator=(const CommunicatorImpl&) = delete;
  ~CommunicatorImpl();

  /// A group of these `ranks`, which each of them makes with the same `branch`, new to this one.
  std::unique_ptr<CommunicatorImpl> make_part(const std::string& branch,
                                              const std::vector<int>& ranks) const;

  /// Only for the thread that drives the engine.
  std::uint64_t count_split() { return ++splits_; }

  std::unique_ptr<CommunicatorImpl> shrink(const ShrinkOptions& options);
  std::unique_ptr<CommunicatorImpl> shrink_to(std::vector<int> ranks, const ShrinkOptions& options);

  Group group() const { return group_; }
  const std::vector<int>& parent_ranks() const { return parent_ranks_; }
  const Mesh& mesh() const { return engine_->mesh(); }
  bool is_always_ordered() const { return settings_.ordered; }
  Engine& engine() const { return *engine_; }

  /// That of a call with these options. Calls `refuse` with what is wrong, if anything is.
  template <class AnyOptions, class Refuse>
  std::chrono::milliseconds timeout_of(const AnyOptions& options, Refuse refuse) const {
    if (options.timeout && options.timeout->count() <= 0)
      refuse("the timeout must be positive, not ", options.timeout->count(), " ms");
    return options.timeout.value_or(settings_.timeout);
  }

  /// Whether this is the copy in a forked child, which has none of the threads that it needs.
  bool is_inherited() const { return generation_ != ForkLock::generation(); }

  /// Throws InvalidArgument if it is.
  void require_own() const {
    if (is_inherited()) refuse_inherited();
  }

  PendingBuffers& pending_buffers() const { return *pending_buffers_; }

  /// Has `operation` wait for what is on a stream now. The first GPU named does its work.
  void await_stream(Operation& operation, int device, void* stream);

  /// A collective that is refused on this rank alone still takes its number, or the next would be
  /// paired with the other ranks' previous one.
  void count_refusals(std::uint64_t tag, std::uint32_t count);
  std::uint32_t take_refusals(std::uint64_t tag) {
    return has_refusals_ ? remove_refusals(tag) : 0;
  }

 private:
  [[noreturn]] static void refuse_inherited();
  std::uint32_t remove_refusals(std::uint64_t tag);
  void greet_all();
  std::unique_ptr<CommunicatorImpl> survive(const std::string& branch,
                                            const std::vector<int>& members) const;
  template <class Shrink>
  std::unique_ptr<CommunicatorImpl> shrink_once(const ShrinkOptions& options, Shrink shrink);

  const Group group_;
  const Settings& settings_;
  std::vector<int> parent_ranks_;
  std::atomic<bool> has_shrunk_ = false;
  std::uint64_t splits_ = 0;
  const unsigned generation_ = ForkLock::generation();
  const std::shared_ptr<PendingBuffers> pending_buffers_;

  std::mutex refusals_mutex_;
  std::map<std::uint64_t, std::uint32_t> refusals_;  // By tag.
  std::atomic<bool> has_refusals_ = false;

  std::mutex devices_mutex_;
  std::map<int, std::shared_ptr<Device>> devices_;

  std::shared_ptr<Engine> engine_;
  std::optional<ExitDuty> exit_duty_;
};

}  // namespace gloo_rocm::detail
