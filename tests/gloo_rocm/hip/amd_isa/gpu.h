// Starts the waves of each launch as a GPU would, and interleaves them in an order that a seed
// decides. Every wave is resident from the start, and all launches run at once, as launches on
// different streams may.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <random>
#include <vector>

#include "tests/gloo_rocm/hip/amd_isa/kernel.h"
#include "tests/gloo_rocm/hip/amd_isa/memory.h"
#include "tests/gloo_rocm/hip/amd_isa/wave.h"

namespace gloo_rocm::amd_isa {

/// The size of a launch. Only the x dimension is modelled.
struct Grid {
  unsigned blocks;
  unsigned threads_per_block;
};

/// The start of HSA's packet for a launch. Older code objects take blockDim and gridDim from it.
struct DispatchPacket {
  std::uint32_t header = 0;
  std::uint16_t workgroup_size[3];
  std::uint16_t reserved = 0;
  std::uint32_t grid_size[3];  ///< In threads.
};

class Gpu {
 public:
  /// Far more steps than any launch of the tests needs. A step is one instruction of one wave.
  static constexpr std::uint64_t kMaxSteps = 20'000'000;

  explicit Gpu(std::uint64_t seed = 0) : random_(seed) {}

  /// Copies the arguments, which are given as to hipLaunchKernel. No instruction runs yet. The
  /// kernel must stay alive until its waves have ended.
  void launch(Kernel& kernel, Grid grid, const void* const* arguments, Memory memory);

  /// Runs at most `steps` steps, and returns whether all waves have ended. Between two calls, a
  /// test can act as the host does while a kernel runs. The block `held` of each launch gets no
  /// turn.
  bool advance(std::uint64_t steps, std::optional<unsigned> held = {});

  /// Runs until all waves have ended, and throws a Fault if that takes more than `max_steps`.
  void finish(std::uint64_t max_steps = kMaxSteps);

 private:
  struct Launch {
    Memory memory;
    DispatchPacket packet;
    std::vector<std::byte> kernarg_segment;
    std::list<Workgroup> workgroups = {};
    std::list<Wave> waves = {};
  };

  std::mt19937_64 random_;
  std::list<Launch> launches_;
  std::vector<Wave*> live_waves_;
};

}  // namespace gloo_rocm::amd_isa
