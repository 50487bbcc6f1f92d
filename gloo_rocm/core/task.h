// A task is one run of one plan. Most collective calls are a single task. A fused or replica call
// is a sequence of tasks, some of which only copy or fold buffers within the rank.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <exception>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "gloo_rocm/plan/selection.h"
#include "gloo_rocm/plan/tiling.h"
#include "gloo_rocm/reduce/cpu.h"
#include "gloo_rocm/reduction.h"
#include "transport/links.h"

namespace gloo_rocm {

/// A plan bound to this rank's links. It holds everything that can be worked out once, instead of
/// at each call. The structs mirror those of plan/plan.h.
struct Schedule {
  /// `place` is the offset in blocks of a transfer, if a round's sends, or its receives, are
  /// packed.
  struct Send {
    Links* links;
    std::vector<int> peers;  ///< A single peer, unless the links multicast.
    Operand source;
    int place;
  };

  struct Receive {
    Links* links;
    int peer;
    Operand target;
    int place;
    bool borrows;
  };

  struct Source {
    Operand operand;
    int lender;  ///< The index of the receive that may have borrowed the operand, or -1.
  };

  struct Combine {
    Operand target;
    std::vector<Source> sources;
    bool is_last;
    std::vector<int> inputs;
  };

  struct Round {
    std::vector<Send> sends;
    std::vector<Receive> receives;
    std::vector<Combine> combines;
  };

  std::vector<Round> rounds;

  int scratch_slots = 0;
  std::size_t most_transfers = 0;  ///< The most sends, or receives, of any round.
  std::size_t most_sources = 0;    ///< The most sources of any combine.

  /// Whether the first round has one send to each peer and one receive from each. It is worked out
  /// only for small groups.
  bool begins_with_all_pairs = false;
};

/// What a task's combines compute.
///
/// An average or a scaled sum is a plain sum until its last combine. In a plan that counts inputs,
/// a partial sum is stored divided by a power of two, so that it is about as large as its inputs:
/// the sum itself could overflow a narrow type, and its share of the average could underflow.
struct Arithmetic {
  DataType type = DataType::uint8;
  ReduceOp op = ReduceOp::sum;
  int inputs = 1;
  double factor = 1;
  const Reduction::Function* function = nullptr;

  /// The kernel that one combine needs.
  struct Kernel {
    ReduceOp op;
    Scaling scaling{};
  };

  bool scales() const { return op == ReduceOp::scaled_sum || op == ReduceOp::average; }

  bool is_copy(const Schedule::Combine& combine) const {
    const bool scales_one_source = op == ReduceOp::scaled_sum || (scales() && inputs > 1);
    return combine.sources.size() == 1 && !(combine.is_last && scales_one_source);
  }

  Kernel kernel_for(const Schedule::Combine& combine) const {
    return scales() ? scaling_kernel(combine.is_last, combine.inputs) : Kernel{op};
  }

  Kernel scaling_kernel(bool is_last, std::span<const int> counts) const {
    Scaling scaling;
    if (is_last && op == ReduceOp::average) scaling.divisor = inputs;
    if (is_last && op == ReduceOp::scaled_sum) scaling.factor = factor;
    if (counts.empty()) return {is_last ? op : ReduceOp::sum, scaling};
    if (!is_last)
      scaling.factor = std::ldexp(1, -exponent_of(std::reduce(counts.begin(), counts.end())));
    for (int source = 0; source < std::ssize(counts); ++source) {
      if (counts[source] > 1) scaling.set_exponent(source, exponent_of(counts[source]));
    }
    return {ReduceOp::scaled_sum, scaling};
  }

 private:
  // The power of two that a partial sum of `count` inputs is divided by. A partial sum is never
  // made smaller than the factor will make it in the end.
  int exponent_of(int count) const {
    const int exponent = static_cast<int>(std::bit_width(static_cast<unsigned>(count - 1)));
    if (op == ReduceOp::average || !std::isnormal(factor)) return exponent;
    return std::clamp(-std::ilogb(factor), 0, exponent);
  }
};

/// Everything that a task's schedule and tiling depend on.
struct PlanKey {
  enum class Kind : std::uint8_t { collective, copy, fold };

  CallTraits traits;
  Algorithm algorithm = Algorithm::automatic;
  Kind kind = Kind::collective;
  bool is_in_place = false;
  GpuPath gpu_path = GpuPath::large_pinned;  ///< Matters only for device buffers.
  int root = 0;                              ///< For a copy or a fold, the number of shares.
  int most_rails = kMaxRails;

  bool operator==(const PlanKey&) const = default;
};

/// What fills a task's input before its plan runs: each share is that of `source`, times `factor`.
struct Premultiplication {
  Side source;
  int shares;
  Reduction::OwnFactor factor;
};

struct Task {
  PlanKey key;
  Arithmetic arithmetic;
  Layout layout;
  std::optional<Premultiplication> premultiplication{};
};

/// One rail's part of a task, once the task's key has been resolved to a schedule and a tiling.
struct ScheduledTask {
  const Schedule* schedule = nullptr;
  Tiling tiling;
  const Layout* layout = nullptr;
  Arithmetic arithmetic;
  bool is_pairwise = false;

  /// For the GPU library, which has no CPU kernels of its own.
  CpuKernel (*find_kernel)(DataType, ReduceOp) = find_cpu_kernel;

  /// The scratch that one lane needs, rounded up to whole cache lines.
  std::size_t scratch_bytes() const {
    const std::size_t bytes = schedule->scratch_slots * tiling.slice(0).block_bytes;
    return divide_up(bytes, kBlockAlignment) * kBlockAlignment;
  }
};

/// Further tasks of a call, which depend on the result of its collective. The thread that drives
/// the engine calls these functions.
class Continuation {
 public:
  virtual ~Continuation() = default;

  /// The next task, or null after the last task.
  virtual const Task* next() = 0;

  /// After the last task: an error that ends the call but leaves the communicator usable, or null.
  virtual std::exception_ptr conclude() = 0;

  /// Called instead of the other two if the communicator fails.
  virtual void abandon() noexcept = 0;
};

}  // namespace gloo_rocm
