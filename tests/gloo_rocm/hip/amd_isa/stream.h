// Connects HIP to the interpreter. This program defines the few functions of HIP through which
// kernels are registered and launched, so the real runtime never sees the kernels.
#pragma once

#include <list>
#include <string>
#include <vector>

#include "gloo_rocm/hip/cancellation.h"
#include "gloo_rocm/hip/runtime.h"
#include "tests/gloo_rocm/hip/amd_isa/gpu.h"

namespace gloo_rocm::amd_isa {

/// A change to a listing. `from` does not match where a letter or a digit follows it.
struct Replacement {
  std::string from;
  std::string to;
};

/// A launch on this stream goes to `gpu`, with the machine code for `target`. Unlike the launches
/// of a real stream, launches are not ordered: call gpu.finish() between those that must be.
class Stream {
 public:
  /// The replacements plant a fault in each kernel that is launched on this stream.
  explicit Stream(std::string target, std::vector<Replacement> replacements = {},
                  std::uint64_t seed = 0);

  hipStream_t handle() { return reinterpret_cast<hipStream_t>(this); }

  /// The token for the next launch of a kernel of the library, which may then access its words.
  CancelToken next_token();

  /// What hipLaunchKernel does.
  void launch(const void* function, Grid grid, const void* const* arguments);

  /// How many places in the listings have been changed.
  int replaced() const { return replaced_; }

  Gpu gpu;
  Memory memory;  ///< What the next launch may access.
  CancelState cancel_state;

 private:
  std::string target_;
  std::vector<Replacement> replacements_;
  std::list<Kernel> changed_kernels_;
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
