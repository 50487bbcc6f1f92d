// What a process group's calls share: the communicator, and its error state.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <string_view>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

#include "gloo_rocm/communicator.h"
#include "python/backend/flight_recorder.h"
#include "python/backend/group_name.h"
#include "support/descriptor.h"

namespace gloo_rocm::pytorch {

class Group {
 public:
  Group(Communicator joined, std::shared_ptr<const GroupName> name, bool as_gloo);

  /// The call's entry in the flight recorder, or null if the group is not recorded.
  std::shared_ptr<RecordedCall> record(c10d::OpType type, const CallStart& start,
                                       at::TensorList inputs, at::TensorList outputs) const {
    return recorded_ ? FlightRecorder::add_call(recorded_, type, start, inputs, outputs) : nullptr;
  }

  /// Converts `error` to PyTorch's class, and adds which group its rank numbers refer to.
  std::exception_ptr explain(const std::exception_ptr& error) const;

  /// What getError() reports, as of the last failure().
  c10d::ErrorType state() const { return state_; }

  /// The error with which the communicator has failed, or null.
  std::exception_ptr failure();

  /// failure(), for a caller that passes the error on to the program.
  std::exception_ptr report_failure();

  /// Whether the program has been told of the failure, or has caused it.
  bool is_failure_known() const { return is_failure_known_; }

  void abort(std::string_view reason);

  /// A message fails alone. So a collective that is made of messages must fail the group itself.
  void abort_for_message(const std::exception& error);

  /// Aborts this group, and returns the communicator of the `members`.
  Communicator shrink_to(std::vector<int> members, std::chrono::milliseconds timeout);

  Communicator communicator;

  /// Unique among the groups of this process, and not 0.
  const std::uint64_t id;

  /// Whether the program has asked for this group by the name "gloo".
  const bool is_gloo;

  /// Whether calls measure their durations.
  std::atomic<bool> is_timed = false;

 private:
  const std::shared_ptr<const GroupName> name_;
  const std::shared_ptr<RecordedGroup> recorded_;
  std::atomic<c10d::ErrorType> state_ = c10d::ErrorType::SUCCESS;
  std::atomic<bool> is_failure_known_ = false;
};

/// Throws in a forked child, which has none of the threads and descriptors that its parent's groups
/// need. `generation` is ForkLock::generation() at the time when the caller was constructed.
void require_same_process(unsigned generation);

}  // namespace gloo_rocm::pytorch
