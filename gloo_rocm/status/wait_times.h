// The time that one rank has spent waiting for the others: in all, and over about the last minute.
// This class has no clock and no lock, so that tests can simulate a job.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <vector>

#include "gloo_rocm/status.h"

namespace gloo_rocm {

/// What a call is waiting for at one moment.
struct Wait {
  std::uint64_t call = 0;  ///< Tells the call from the communicator's others.
  std::vector<int> ranks{};

  /// Whether the call is still in its first slices. A late rank holds up a call there, whereas a
  /// slow network holds it up all the way through.
  bool is_at_start = true;
};

/// Waiting that recurs. Each figure leaves out the call that has waited longest, so a rank that was
/// late only once adds nothing.
struct RecurringWait {
  std::chrono::nanoseconds anywhere{};
  std::chrono::nanoseconds at_start{};
};

/// One rank's waiting in the recent `span` of time.
struct RecentWaits {
  std::chrono::nanoseconds span{};
  RecurringWait for_any{};
  std::map<int, RecurringWait> by_rank{};
  RecurringWait in_other_groups{};  ///< WaitTimes leaves it empty.
};

class WaitTimes {
 public:
  using Duration = std::chrono::nanoseconds;

  /// The recent times and their span are halved this often.
  static constexpr std::chrono::seconds kHalfLife{30};

  /// `age` is that of the communicator, and never decreases.
  void add(const Wait& wait, Duration length, Duration age);

  RecentWaits recent(Duration age);
  void copy_totals_to(Statistics& statistics) const;

 private:
  struct RecentSum {
    void add(std::uint64_t call, Duration length);
    void halve();
    Duration recurring() const { return all - longest; }

    Duration all{};
    Duration longest{};  // The most of any one call.
    Duration in_last_call{};
    std::uint64_t last_call = 0;
  };

  struct Sums {
    void add(const Wait& wait, Duration length);
    void halve();
    RecurringWait recurring() const { return {anywhere.recurring(), at_start.recurring()}; }

    Duration total{};
    RecentSum anywhere;
    RecentSum at_start;
  };

  void decay(Duration age);

  Sums for_any_;
  std::map<int, Sums> by_rank_;
  Duration last_halving_{};  // As an age.
  Duration span_at_last_halving_{};
};

}  // namespace gloo_rocm
