// What an ncclComm_t stands for. A handle is a number that is never used again, so a handle that
// has been destroyed, or that another library has made, is an error and not a crash.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gloo_rocm/gloo_rocm.h"
#include "rccl/settings.h"
#include "rccl/table.h"

namespace gloo_rocm::rccl {

/// Thread-safe.
class Rank {
 public:
  Rank(Config config, std::optional<int> gpu);

  const Config& config() const { return config_; }
  std::optional<int> gpu() const { return gpu_; }
  bool can_gpu_use_host_memory() const { return architecture_.find("xnack+") != std::string::npos; }
  const CallOptions& options() const { return options_; }

  /// Throws InvalidArgument.
  DataType type_of(ncclDataType_t type) const;

  // These two run in a Job, and return once all ranks can make calls.

  void join(const GroupId& id, int rank, int size);
  void adopt(Communicator made);

  /// Throws the error of the start, or UsageError while there is no communicator yet.
  Communicator& comm();

  /// The same, but also throws UsageError if the communicator takes no calls now.
  Communicator& comm_for_calls();

  /// Equal on all ranks of a group. Groups that were made later have greater numbers.
  std::uint64_t seniority() const { return seniority_; }

  /// A stream of the library's own, on the rank's GPU.
  void* side_stream();

  /// GPU memory for the calls on one stream, which lasts as long as the rank.
  std::byte* scratch(void* stream, std::size_t bytes);

  // The state that ncclCommGetAsyncError reports.

  /// Returns the end of the last Job before this one.
  std::shared_future<void> begin_job(std::shared_future<void> end);
  void end_job(const std::exception_ptr& error);
  std::shared_future<void> last_job();

  /// A program expects this of a communicator that blocks only while it starts.
  bool is_in_progress() const { return has_jobs() && (!config_.is_blocking || !is_ready_); }

  /// Throws the error of a Job, or that of the communicator unless the rank is revoked.
  void check();

  // Ending.

  void finalize();

  /// As finalize(), but it throws only if there are enqueued calls left, and they fail.
  void drain();

  /// Ends the calls that are under way, and refuses later ones. With `cancels_jobs`, it ends
  /// Jobs too.
  void revoke(bool cancels_jobs);
  bool is_revoked() const { return is_revoked_; }

  /// Counts a call from its checks to its end, so that revoke() knows whether there is any.
  class Use {
   public:
    /// Throws as comm_for_calls() does.
    explicit Use(std::shared_ptr<Rank> rank);
    Use(Use&&) noexcept = default;
    Use& operator=(Use&&) = delete;
    ~Use();

    Rank* get() const { return rank_.get(); }
    Rank* operator->() const { return rank_.get(); }
    Communicator& comm() const { return *rank_->comm_; }

   private:
    std::shared_ptr<Rank> rank_;
  };

  /// An empty buffer does not show its kind of memory. So an empty call uses the kind of the last
  /// call that it would be ordered with, which is the same on the other ranks.
  std::atomic<bool>& was_last_collective_on_device() { return were_on_device_.back(); }
  std::atomic<bool>& was_last_message_on_device(int peer, bool is_send) {
    return were_on_device_[2 * peer + (is_send ? 1 : 0)];
  }

  Table<std::function<Reduction()>> operators;
  Table<void*> registrations;

 private:
  bool has_jobs() const { return jobs_ > 0; }
  void abort_comm();

  const Config config_;
  const std::optional<int> gpu_;
  const std::string architecture_;  // Of the GPU.
  const CallOptions options_ = call_options();

  std::mutex mutex_;
  std::shared_ptr<PendingCommunicator> start_;
  std::optional<Communicator> comm_;
  std::shared_ptr<void> side_stream_;
  std::map<std::pair<void*, std::size_t>, std::shared_ptr<void>> scratch_;  // By stream and size.
  std::shared_future<void> last_job_;
  std::exception_ptr job_error_;
  bool are_jobs_cancelled_ = false;

  // These are set before `is_ready_`.
  std::uint64_t seniority_ = 0;
  std::vector<std::atomic<bool>> were_on_device_;

  std::atomic<bool> is_ready_ = false;
  std::atomic<bool> is_finalized_ = false;
  std::atomic<bool> is_revoked_ = false;
  std::atomic<int> jobs_ = 0;
  std::atomic<int> uses_ = 0;
};

ncclComm_t add_handle(std::shared_ptr<Rank> rank);

/// Throws InvalidArgument.
std::shared_ptr<Rank> rank_of(ncclComm_t handle);

/// Returns whether the handle had a rank.
bool remove_handle(ncclComm_t handle);

}  // namespace gloo_rocm::rccl
