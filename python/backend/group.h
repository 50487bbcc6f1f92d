// What a process group's calls share: the communicator, and its error state.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "gloo_rocm/communicator.h"
#include "support/descriptor.h"

namespace gloo_rocm::pytorch {

class Group {
 public:
  /// `global_ranks` is empty for the world.
  Group(Communicator joined, std::span<const std::uint64_t> global_ranks);

  /// Converts `error` to PyTorch's class, and adds which group its rank numbers refer to.
  std::exception_ptr explain(const std::exception_ptr& error) const;

  /// explain() for the error of a call that had started. It also sets what getError() reports.
  std::exception_ptr note_failure(const std::exception_ptr& error);
  c10d::ErrorType state() const { return state_; }

  Communicator communicator;

  /// Unique among the groups of this process, and not 0.
  const std::uint64_t id;

 private:
  std::string location_;
  std::atomic<c10d::ErrorType> state_ = c10d::ErrorType::SUCCESS;
};

/// Throws in a forked child, which has none of the threads and descriptors that its parent's groups
/// need. `generation` is ForkLock::generation() at the time when the caller was constructed.
void require_same_process(unsigned generation);

}  // namespace gloo_rocm::pytorch
