// A rank's side of a GroupId: the unique ID goes from rank 0 through the ID's creator.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>

#include "control/event_loop.h"
#include "rendezvous/group_id_server.h"
#include "rendezvous/rendezvous.h"

namespace gloo_rocm {

inline constexpr const char* kStartIsCancelled = "the start was cancelled";

/// The creator listens before any rank has the ID. So if it does not answer, nothing is retried.
class GroupIdRendezvous final : public Rendezvous {
 public:
  /// Every wait throws AbortError once `is_cancelled` is set.
  GroupIdRendezvous(GroupAddress address, int rank, std::chrono::milliseconds timeout,
                    const std::atomic<bool>& is_cancelled);
  ~GroupIdRendezvous() override;

  /// The job's key, unless the job has a secret.
  HmacKey key() const { return HmacKey(address_.key); }

  void publish(const std::string& unique_id) override;
  std::string fetch(std::chrono::milliseconds timeout) override;
  Deadline poll() override;

  /// On rank 0, it closes the ID. The ranks that are still looking for rank 0 then fail.
  void leave() noexcept override;

  /// Whoever cancels a start is waiting for its end.
  bool tells_late_ranks() const override { return !is_cancelled_; }

 private:
  std::string ask(GroupIdRequest verb, const std::string& text, Deadline deadline);

  const std::shared_ptr<EventLoop> loop_ = per_process<EventLoop>();
  const GroupAddress address_;
  const Deadline deadline_;
  const std::atomic<bool>& is_cancelled_;
  bool must_close_;
  std::string fetched_;
};

}  // namespace gloo_rocm
