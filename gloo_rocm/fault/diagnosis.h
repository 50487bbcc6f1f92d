// Finds out why a call makes no progress, by asking the ranks that it waits for.
//
// While the call has time left, only those ranks are asked. That finds ranks which disagree without
// sending each other anything, and a death that no link has shown yet. After a timeout, the
// diagnosis follows the wait-for graph to the ranks that wait for nobody.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "gloo_rocm/fault/flight_recorder.h"
#include "gloo_rocm/fault/protocol.h"

namespace gloo_rocm {

/// A call has gone without progress for its timeout. The message says who has waited for whom.
class CallTimeout : public Error {
 public:
  /// The flight recorder knows the first two kinds of call.
  enum class Kind : std::uint8_t { collective, enqueued, other };

  CallTimeout(const std::string& cause, std::vector<int> ranks, Kind of_call)
      : Error(cause), awaited(std::move(ranks)), kind(of_call) {}

  std::vector<int> awaited;
  Kind kind;
};

/// The error of a call that needs a further call of `rank`, which is leaving.
RemoteError leaving_of(const RankMap& ranks, int rank);

class Diagnosis {
 public:
  /// `own` is this rank's status, and `dead` a rank that is known to have died. `on_done` may
  /// destroy the diagnosis.
  Diagnosis(EventLoop& loop, const RankMap& ranks, FlightRecord own, std::optional<int> dead,
            std::optional<CallTimeout> timeout, std::function<void()> on_done);

  /// Once it is done: throws the RemoteError that it has found. After a timeout there always is
  /// one.
  void throw_finding() const;

  /// Once it is done: an error that concerns the whole group, such as ranks that disagree.
  const std::optional<RemoteError>& found() const { return found_; }

  /// Once it is done, after a timeout: adds the late ranks to `cause`, which says who has waited.
  RemoteError explain_timeout(std::string cause) const;

 private:
  // From the likeliest cause to the least likely. Only the ranks of the first kind found are named.
  enum class Suspicion : std::uint8_t { absent, held_up, idle, waiting_elsewhere, waiting_here };

  Rpc::Config queries(std::function<void()> on_done);
  void ask(const std::vector<int>& ranks);
  std::optional<RemoteError> examine(Rpc::Reply& reply);
  std::optional<RemoteError> find_disagreement(int rank, const FlightRecord& theirs) const;
  std::optional<RemoteError> compare_enqueued(int rank, const FlightRecord& theirs) const;
  bool cannot_have_finished(int dead, int late) const;

  const RankMap& ranks_;
  const FlightRecord own_;
  const std::optional<int> dead_;
  const std::optional<CallTimeout> timeout_;
  const std::optional<CallHeader> call_;  // The collective that makes no progress, if it is one.
  const bool is_enqueued_;
  std::set<int> asked_;
  std::optional<RemoteError> found_;
  std::map<Suspicion, std::map<int, std::string>> findings_;  // What is to be said of each rank.
  Rpc rpc_;
};

}  // namespace gloo_rocm
