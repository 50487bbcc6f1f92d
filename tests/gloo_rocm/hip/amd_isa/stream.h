// Connects HIP to the interpreter. This program defines the few functions of HIP through which
// kernels are registered and launched, so the real runtime never sees the kernels.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gloo_rocm/hip/cancellation.h"
#include "gloo_rocm/hip/runtime.h"
#include "tests/gloo_rocm/hip/amd_isa/machine.h"

namespace gloo_rocm::amd_isa {

/// A change to a listing. `from` does not match where a letter or a digit follows it.
struct Replacement {
  std::string from;
  std::string to;
};

/// A change to a kernel that has been decoded.
using Mutation = std::function<void(Kernel&)>;

/// A launch on this stream goes to one GPU of `machine`, with the code for the machine's target.
class Stream {
 public:
  /// On a machine of its own. The replacements plant a fault in each kernel that is launched.
  explicit Stream(std::string target, std::vector<Replacement> replacements = {},
                  std::uint64_t seed = 0);

  /// The mutation, if there is one, plants a fault in each kernel that is launched.
  Stream(std::shared_ptr<Machine> shared_machine, int gpu, Mutation mutation);

  hipStream_t handle() { return reinterpret_cast<hipStream_t>(this); }

  /// The token for the next launch of a kernel of the library, which may then access its words.
  CancelToken next_token();

  /// What hipLaunchKernel does.
  void launch(const void* function, Grid grid, const void* const* arguments);

  /// How many places in the listings have been changed.
  int replaced() const { return replaced_; }

  const std::shared_ptr<Machine> machine;
  Memory memory;  ///< What the next launch may access.
  CancelState cancel_state;

 private:
  Kernel& load(const std::string& name);

  int gpu_ = 0;
  std::vector<Replacement> replacements_;
  Mutation mutation_;
  std::map<std::string, Kernel> changed_kernels_;
  int replaced_ = 0;
  std::uint64_t last_launch_ = 0;
  std::uint64_t verdict_ = 0;
};

/// How much of the library's code for a target has run in this process, without planted faults.
struct Coverage {
  std::vector<std::string> kernels_not_started;
  int kernels_started = 0;
  int instructions = 0;  ///< Of the kernels that were started.
  int instructions_reached = 0;
};

Coverage library_coverage(const std::string& target);

}  // namespace gloo_rocm::amd_isa
