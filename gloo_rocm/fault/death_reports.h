// Spreads the news of deaths through a job. A rank that finds a death reports it to a low rank,
// which tells all ranks of many deaths at once. So the loss of half of a job costs about as many
// connections as that of one rank. If no broadcast follows, the finder reports to a higher rank,
// and in the end tells all ranks itself.
//
// This class only decides. It has no sockets and no clock, so that tests can simulate both.
#pragma once

#include <set>
#include <vector>

#include "gloo_rocm/plan/plan.h"
#include "support/deadline.h"

namespace gloo_rocm {

class DeathReports {
 public:
  using Time = Clock::time_point;

  class Owner {
   public:
    /// Sends a notice, for on_notice().
    virtual void tell(const std::vector<int>& ranks, const std::vector<int>& dead,
                      bool is_broadcast) = 0;

    /// Is called once for each dead rank.
    virtual void on_news_of_death(int rank) = 0;

   protected:
    ~Owner() = default;
  };

  DeathReports(Group job, Owner& owner) : job_(job), owner_(owner) {}

  const std::set<int>& dead() const { return dead_; }

  void on_found(int rank, Time now);
  void on_notice(const std::vector<int>& dead, bool is_broadcast);

  /// Does what is due. It must follow each of the calls above, and be called again at next_timer().
  void advance(Time now);
  Time next_timer() const;

 private:
  void learn(int rank);

  Group job_;
  Owner& owner_;
  std::set<int> dead_;
  std::set<int> broadcast_;  // The deaths that some rank has told all ranks of.

  // As a finder.
  std::set<int> found_;
  int reports_ = 0;
  Time next_report_{};

  // As the rank that is reported to.
  std::set<int> collected_;
  Time next_broadcast_{};
};

}  // namespace gloo_rocm
