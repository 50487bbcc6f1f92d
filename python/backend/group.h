// What a process group's calls share: the communicator, and how it has fared.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "gloo_rocm/communicator.h"

namespace gloo_rocm::pytorch {

class Group {
 public:
  /// `global_ranks` is empty for the world.
  Group(Communicator joined, std::span<const std::uint64_t> global_ranks);

  /// The same as PyTorch's error. It says which group the ranks that it names are counted in.
  std::exception_ptr explain(const std::exception_ptr& error) const;

  /// The same for the error of a call that had started, which getError() then reports.
  std::exception_ptr note_failure(const std::exception_ptr& error);
  c10d::ErrorType state() const { return state_; }

  Communicator communicator;

  /// No other group of this process has it, and it is not 0.
  const std::uint64_t id;

 private:
  std::string place_;
  std::atomic<c10d::ErrorType> state_ = c10d::ErrorType::SUCCESS;
};

/// Tells the process that made it from a forked child, which has none of the threads and
/// descriptors that its parent's groups need.
class Birthplace {
 public:
  Birthplace();
  bool is_here() const;
  void require_here() const;

 private:
  unsigned forks_;
};

}  // namespace gloo_rocm::pytorch
