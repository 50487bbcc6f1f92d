// Binds a plan to this rank's links.
#pragma once

#include <vector>

#include "gloo_rocm/core/task.h"
#include "gloo_rocm/group/connections.h"

namespace gloo_rocm {

/// A plan on its way to a schedule for each rail. A schedule needs the links to exist, because
/// their kind decides whether a send is a multicast.
class PendingSchedules {
 public:
  /// Requests the links that are missing.
  PendingSchedules(Connections& connections, Traffic traffic, Plan plan, int rails,
                   std::chrono::milliseconds timeout);

  const Shape& shape() const { return plan_.shape; }
  const std::vector<int>& missing_peers() const { return missing_peers_; }

  /// Empty until all links exist. No rail of the traffic may be running.
  const std::vector<Schedule>& get() {
    if (schedules_.empty()) try_to_schedule();
    return schedules_;
  }

 private:
  void update_missing_peers();
  void try_to_schedule();

  Connections& connections_;
  Traffic traffic_;
  Plan plan_;  // Its rounds are freed once the schedules exist.
  int rails_;
  std::vector<int> missing_peers_;
  std::vector<Schedule> schedules_;
};

}  // namespace gloo_rocm
