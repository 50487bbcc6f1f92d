// Finds the first cause of a communicator's failure, and passes it on, so that every rank reports
// that cause rather than the neighbour which left because of it.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "control/listener.h"
#include "gloo_rocm/fault/diagnosis.h"
#include "gloo_rocm/fault/notice.h"
#include "transport/links.h"

namespace gloo_rocm {

/// Why a communicator has failed.
struct FirstError {
  std::exception_ptr cause;  ///< A RemoteError, or any error of this rank's own. Null if none.

  /// If another rank has found the error: the first collective that did not end on that rank.
  std::optional<std::uint32_t> sequence{};
};

/// What the engine is to act on.
struct Health {
  FirstError error;

  /// The ranks that have ended without leaving the group, in the order in which that became known.
  std::vector<int> dead_ranks;

  /// All other ranks have died, or have left the job.
  bool are_all_peers_gone = false;
};

/// Everything here needs the event loop's lock.
class ErrorPropagation final : public Handler {
 public:
  /// `listener` is null in a job of one. `on_change` is called when health() has changed.
  ErrorPropagation(EventLoop& loop, Listener* listener, const RankMap& ranks,
                   const FlightRecorder& recorder, std::function<void()> on_change);

  const RankMap& ranks() const { return ranks_; }
  const FlightRecorder& recorder() const { return recorder_; }
  bool has_failed() const { return first_.cause != nullptr; }

  /// The first error shows here only once the other ranks have been told of it.
  const Health& health() const { return health_; }

  /// This rank has a link to `peer`, or is making one. So that peer will see this rank leave.
  void add_neighbour(int peer);

  // Each of the following leads to the first error, unless there is one already.

  /// This rank has found the cause.
  void fail(const std::exception_ptr& cause) noexcept { adopt({cause}); }

  /// As fail(), but the engine does not wait until the other ranks have been told.
  void abort(const std::exception_ptr& cause) noexcept;

  /// Stops this rank's calls at once, but waits for a better cause before it tells the others.
  void abort_quietly(const std::exception_ptr& cause);

  /// As fail(), after a wait, since the peer may only have left because of an earlier error.
  void on_link_error(const LinkError& broken);

  /// As fail(), once the ranks that the call has waited for have been asked.
  void on_timeout(const CallTimeout& timeout);

  /// Another rank has found the cause, at the collective with this sequence number.
  void on_notice(const RemoteError& error, std::uint32_t sequence);

  /// Asks the ranks that the current collective waits for whether it can still end.
  void probe() noexcept;

  /// A rank of the job has died. That is an error only for calls that need that rank.
  void on_peer_death(int job_rank);

  /// All other ranks of the job have gone.
  void on_all_peers_gone();

  /// The ranks that the first error has found to be late.
  std::vector<int> late_ranks() const;

  /// Waits until the notice of the first error, if there is one, has been sent.
  void flush(EventLoop::Lock& lock);

 private:
  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& /*events*/) const override { return suspicion_due_; }
  void suspect(const std::exception_ptr& cause);
  void diagnose(FlightRecord status, std::optional<CallTimeout> timeout);
  void adopt(FirstError error) noexcept;
  RemoteError as_remote() const;
  void publish(FirstError error) noexcept;

  Listener* listener_;
  const RankMap& ranks_;
  const FlightRecorder& recorder_;
  std::function<void()> on_change_;
  Health health_;
  std::set<int> neighbours_;

  std::exception_ptr suspicion_;  // It becomes the first error unless a better cause comes.
  Deadline suspicion_due_ = Deadline::never();
  std::optional<Rpc> query_of_suspect_;
  RealClock::time_point end_of_blame_on_death_;  // Nobody waits for it, so Clock would not do.
  std::optional<Diagnosis> diagnosis_;
  FirstError first_;
  std::optional<Notice> notice_;
  std::shared_ptr<void> spare_descriptors_;  // On loan from the listener, for the notices.
};

}  // namespace gloo_rocm
