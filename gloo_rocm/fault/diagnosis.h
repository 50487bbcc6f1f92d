// Finding out why a call makes no progress, by asking the ranks that it waits for.
//
// While there is time left, it asks only those. That finds ranks which disagree without sending
// each other anything, and a death that no link has shown yet. After a timeout it follows whom each
// rank waits for in turn, to those that wait for nobody.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "gloo_rocm/fault/flight_recorder.h"
#include "gloo_rocm/mesh/service_thread.h"
#include "gloo_rocm/mesh/survey.h"
#include "support/remote_error.h"

namespace gloo_rocm {

/// A call has gone without progress for its timeout. The message says who has waited for whom.
class Overdue : public Error {
 public:
  Overdue(const std::string& cause, std::vector<int> ranks, bool in_collective)
      : Error(cause), awaited(std::move(ranks)), is_in_collective(in_collective) {}

  std::vector<int> awaited;
  bool is_in_collective;
};

class Inquiry final : public Errand {
 public:
  /// Gets the failure that was found, and may destroy the inquiry.
  using Report = std::function<void(const std::optional<Failure>&)>;

  /// `own` is this rank's status, and `dead` a rank that is known to have died.
  Inquiry(ServiceThread& thread, const Directory& directory, Status own, std::optional<int> dead,
          std::optional<Overdue> overdue, Report report);

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;

 private:
  // Only the ranks of the first kind that there is are named.
  enum class Guilt : std::uint8_t { absent, held_up, idle, waiting_elsewhere, waiting_here };

  void ask(const std::vector<int>& ranks);
  std::optional<Failure> weigh(Reply& reply);
  std::optional<Failure> find_disagreement(int rank, const Status& theirs) const;
  bool cannot_have_finished(int dead, int late) const;
  Failure timeout() const;

  const Directory& directory_;
  const Status own_;
  const std::optional<int> dead_;
  const std::optional<Overdue> overdue_;
  const bool is_in_collective_;
  Report report_;
  Survey survey_;
  Deadline deadline_;
  std::set<int> asked_;

  std::map<Guilt, std::map<int, std::string>> findings_;  // What is to be said of each rank.
};

}  // namespace gloo_rocm
