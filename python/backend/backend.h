// The c10d::Backend behind init_process_group("gloo_rocm"). One object serves CPU and GPU tensors.
//
// backend.cc has the life of a group, reconfigure.cc a change of its members, calls.cc its
// collectives and messages, and sparse.cc and monitored_barrier.cc one call each. Where PyTorch has
// renamed a virtual function, the new name forwards to the old one, which is overridden here.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

#include "python/backend/runner.h"

namespace gloo_rocm::pytorch {

inline constexpr const char* kBackendName = "gloo_rocm";

/// What `pg_options` takes.
struct BackendOptions : c10d::Backend::Options {
  BackendOptions() : c10d::Backend::Options(kBackendName) {}

  // NOLINTNEXTLINE(modernize-use-override): older releases of PyTorch lack it.
  virtual c10::intrusive_ptr<c10d::Backend::Options> clone() const {
    return c10::make_intrusive<BackendOptions>(*this);
  }

  gloo_rocm::Options settings_for(int rank, int size, std::chrono::milliseconds limit) const;

  gloo_rocm::Options settings;

  /// Whether the host drives GPU calls and waits for them. GLOO_ROCM_BLOCKING_WAIT.
  std::optional<bool> blocking_wait;

  /// Whether the program has asked for the name "gloo", and so expects stock Gloo's behaviour.
  bool is_gloo = false;
};

class Backend final : public c10d::Backend {
 public:
  using Pointer = c10::intrusive_ptr<c10d::Backend>;
  using WorkPointer = c10::intrusive_ptr<c10d::Work>;
  using TensorLists = std::vector<Tensors>;

  /// Returns once all ranks have arrived, or at once with `enable_reconfigure`.
  static c10::intrusive_ptr<Backend> join(c10::intrusive_ptr<c10d::Store> store, int rank, int size,
                                          BackendOptions options);

  Backend(Communicator communicator, const BackendOptions& options);
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend() override;

  const std::string getBackendName() const override { return is_gloo_ ? "gloo" : kBackendName; }
  c10::intrusive_ptr<Options> getBackendOptions() override;
  void setTimeout(std::chrono::milliseconds timeout) override;
  void setSequenceNumberForGroup() override {}
  std::uint64_t getSequenceNumberForGroup() override;
  c10d::ErrorType getError() override;
  void abort() override;
  void shutdown() override;

  /// Throws before the first reconfigure(), after shutdown() and in a forked child.
  std::shared_ptr<Group> group() { return runner()->group(); }

  void enableCollectivesTiming() override;
  // NOLINTNEXTLINE(*-use-override,*-identifier-naming): older releases of PyTorch lack it.
  bool collectivesTimingEnabled() const { return is_timed_; }

  bool supportsSplitting() const override { return true; }
  Pointer split(const c10::intrusive_ptr<c10d::Store>& store, const std::vector<int>& ranks,
                const c10::intrusive_ptr<Options>& options) override;

  Pointer merge(const c10::intrusive_ptr<c10d::Store>& store,
                const c10::intrusive_ptr<Options>& options, const int& rank,
                const int& size) override;

  // NOLINTBEGIN(modernize-use-override): older releases of PyTorch lack these.
  virtual bool supportsShrinking() const { return true; }
  virtual Pointer shrink(const std::vector<std::int64_t>& excluded, int flags,
                         const c10::intrusive_ptr<Options>& options);
  // NOLINTEND(modernize-use-override)

#ifdef C10D_BACKEND_HAS_RECONFIGURE
  /// A group that has no members until reconfigure().
  Backend(c10::intrusive_ptr<c10d::Store> store, int rank, int size, BackendOptions options);

  bool supportsReconfigure() const override { return !handle_.empty(); }
  c10d::ReconfigureHandle get_reconfigure_handle() const override;

  /// Blocks. No other thread may start a call meanwhile.
  WorkPointer reconfigure(const c10d::ReconfigureOptions& options) override;
#endif

  // Calls do not hold each other up, so a batch only has to gather them in one Work.
  // supportsCoalescing() stays false, so that batch_isend_irecv returns a Work for each call.
  void startCoalescing() override { runner()->begin_batch(); }
  WorkPointer endCoalescing() override { return runner()->end_batch(); }

  WorkPointer broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override;
  WorkPointer allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  WorkPointer allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  WorkPointer allreduce_coalesced(Tensors& tensors,
                                  const c10d::AllreduceCoalescedOptions& options) override;
  WorkPointer reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;

  WorkPointer allgather(TensorLists& outputs, Tensors& inputs,
                        const c10d::AllgatherOptions& options) override;
  WorkPointer allgather_coalesced(TensorLists& outputs, Tensors& inputs,
                                  const c10d::AllgatherOptions& options) override;
  WorkPointer _allgather_base(at::Tensor& output, at::Tensor& input,
                              const c10d::AllgatherOptions& options) override;
  WorkPointer allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                              const c10d::AllgatherOptions& options) override;

  WorkPointer gather(TensorLists& outputs, Tensors& inputs,
                     const c10d::GatherOptions& options) override;
  // NOLINTNEXTLINE(modernize-use-override): older releases of PyTorch lack it.
  virtual WorkPointer gather_into_tensor(at::Tensor& output, at::Tensor& input,
                                         const c10d::GatherOptions& options);
  WorkPointer scatter(Tensors& outputs, TensorLists& inputs,
                      const c10d::ScatterOptions& options) override;

  WorkPointer reduce_scatter(Tensors& outputs, TensorLists& inputs,
                             const c10d::ReduceScatterOptions& options) override;
  WorkPointer _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                   const c10d::ReduceScatterOptions& options) override;
  WorkPointer reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                              const c10d::ReduceScatterOptions& options) override;

  WorkPointer alltoall(Tensors& outputs, Tensors& inputs,
                       const c10d::AllToAllOptions& options) override;
  WorkPointer alltoall_base(at::Tensor& output, at::Tensor& input,
                            std::vector<std::int64_t>& output_rows,
                            std::vector<std::int64_t>& input_rows,
                            const c10d::AllToAllOptions& options) override;

  WorkPointer barrier(const c10d::BarrierOptions& options) override;
  void monitoredBarrier(const c10d::BarrierOptions& options, bool names_all) override;

  WorkPointer send(Tensors& tensors, int peer, int tag) override;
  WorkPointer recv(Tensors& tensors, int peer, int tag) override;
  WorkPointer recvAnysource(Tensors& tensors, int tag) override;

 private:
  BackendOptions options_for_subgroup(const c10::intrusive_ptr<Options>& given,
                                      const std::vector<int>& ranks);
  Pointer once_per_store(const c10::intrusive_ptr<c10d::Store>& store,
                         c10::function_ref<Pointer()> make);

  /// Needs the mutex, unless the constructor calls it. `suffix` is for the GroupName.
  void start_runner(Communicator communicator, std::string suffix);
  static void close_without_throwing(Runner& runner);

  /// Before the first reconfigure() and in a forked child, these throw and return null.
  std::shared_ptr<Runner> runner();
  std::shared_ptr<Runner> runner_if_any();

  const unsigned generation_ = ForkLock::generation();
  const bool is_gloo_;
  std::atomic<bool> is_timed_ = false;
  std::string handle_;  // Empty unless the group can be reconfigured.

  std::mutex mutex_;
  std::shared_ptr<Runner> runner_;
  std::shared_ptr<GroupName> name_;
  BackendOptions options_;

  // Only a group that can be reconfigured keeps its store.
  c10::intrusive_ptr<c10d::Store> store_;
  std::set<std::int64_t> used_uuids_;

  // PyTorch splits or merges once for each kind of device, with one store.
  c10::intrusive_ptr<c10d::Store> store_of_last_subgroup_;
  c10::weak_intrusive_ptr<c10d::Backend> last_subgroup_{Pointer()};
};

}  // namespace gloo_rocm::pytorch
