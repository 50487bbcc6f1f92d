// Several GPUs and the host's memory. It starts the waves of each launch as a GPU would, and
// interleaves them in an order that a seed decides. All waves of a launch are resident at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "tests/gloo_rocm/hip/amd_isa/caches.h"
#include "tests/gloo_rocm/hip/amd_isa/kernel.h"
#include "tests/gloo_rocm/hip/amd_isa/memory.h"
#include "tests/gloo_rocm/hip/amd_isa/wave.h"

namespace gloo_rocm::amd_isa {

/// The size of a launch. Its blocks have one dimension, and are numbered row by row.
struct Grid {
  unsigned blocks;  ///< In each row.
  unsigned threads_per_block;
  unsigned rows = 1;
};

/// The start of HSA's packet for a launch. Older code objects take blockDim and gridDim from it.
struct DispatchPacket {
  std::uint32_t header = 0;
  std::uint16_t workgroup_size[3];
  std::uint16_t reserved = 0;
  std::uint32_t grid_size[3];  ///< In threads.
};

class Machine {
 public:
  /// Far more steps than any launch of the tests needs. A step is one instruction of one wave.
  static constexpr std::uint64_t kMaxSteps = 20'000'000;

  /// Launches with the same queue run one after the other, and all others at once.
  struct Queue {
    int gpu;
    const void* identity;

    bool operator==(const Queue&) const = default;
  };

  explicit Machine(std::string target, std::uint64_t seed = 0)
      : target_(std::move(target)), layout_(cache_layout_of(target_)), random_(seed) {}

  const std::string& target() const { return target_; }
  std::uint64_t steps_taken() const { return steps_taken_; }

  /// Copies the arguments, which are given as to hipLaunchKernel. No instruction runs yet. The
  /// kernel must stay alive until its waves have ended.
  void launch(Queue queue, Kernel& kernel, Grid grid, const void* const* arguments, Memory memory);

  /// Runs at most `steps` steps, and returns whether all launches have ended. Between two calls, a
  /// test can act as the host does while a kernel runs. The blocks that are held get no turn.
  bool advance(std::uint64_t steps, const std::function<bool(const Workgroup&)>& is_held = {});

  /// Runs until all launches have ended, and throws a Fault if that takes more than `max_steps`.
  /// Then it fences at system scope, as the runtime does when the host waits for a stream.
  void finish(std::uint64_t max_steps = kMaxSteps);

 private:
  struct Launch {
    unsigned number;
    Queue queue;
    Kernel& kernel;
    Grid grid;
    Memory memory;
    DispatchPacket packet;
    std::vector<std::byte> kernarg_segment;
    std::list<Cache> shader_array_caches = {};
    std::list<ComputeUnit> units = {};
    std::list<Workgroup> workgroups = {};
    std::list<Wave> waves = {};
    std::size_t live_waves = 0;
  };

  struct LiveWave {
    Wave* wave;
    std::list<Launch>::iterator launch;
    std::uint64_t waits_until = 0;  // In turns.
  };

  // For a while, one wave, one block or one GPU gets no turns.
  struct Stall {
    const Wave* wave = nullptr;
    const Workgroup* workgroup = nullptr;
    std::optional<int> gpu = {};
    std::uint64_t turns_left = 0;
  };

  std::vector<Cache>& l2_caches_of(int gpu);
  void start(std::list<Launch>::iterator launch);
  void end(std::list<Launch>::iterator launch);
  void begin_stall(const Wave& wave);
  bool is_stalled(const Wave& wave);
  std::uint64_t give_turn(LiveWave& live, std::uint64_t most_steps);
  void complete_a_store();

  std::string target_;
  CacheLayout layout_;
  std::mt19937_64 random_;
  std::map<int, std::vector<Cache>> l2_caches_;
  std::list<Launch> launches_;
  unsigned launched_ = 0;
  std::vector<LiveWave> live_waves_;
  std::vector<ComputeUnit*> busy_units_;
  Stall stall_;
  std::uint64_t turns_ = 0;  // Including those that a wave could not take.
  std::uint64_t steps_taken_ = 0;
};

}  // namespace gloo_rocm::amd_isa
