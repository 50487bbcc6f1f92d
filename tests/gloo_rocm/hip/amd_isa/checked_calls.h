// Calls of the plan kernel on simulated GPUs, checked against the serial reference.
#pragma once

#include <algorithm>
#include <vector>

#include "tests/gloo_rocm/hip/amd_isa/mutations.h"

namespace gloo_rocm::amd_isa {

using reference::Bytes;
using testing::AssertionResult;

// What all channels put into one slot each.
inline constexpr std::size_t kTileBytes = SimulatedRank::kChannels * SimulatedRank::kSlotBytes;

inline Task task_of(Collective collective, Algorithm algorithm, std::size_t bytes,
                    Arithmetic arithmetic, Layout layout) {
  const CallTraits traits{
      .collective = collective, .bytes = bytes, .is_on_device = true, .is_enqueued = true};
  return {{traits, algorithm}, arithmetic, std::move(layout)};
}

inline Task allreduce_of(Algorithm algorithm, Arithmetic arithmetic, Extent input, Extent output) {
  return task_of(Collective::allreduce, algorithm, input.bytes, arithmetic, {{input}, {output}});
}

// Any collective with shares gives a copy or a fold within a rank the right tiling.
inline Task local_task_of(PlanKey::Kind kind, Arithmetic arithmetic, const Layout& layout) {
  const std::size_t bytes = std::ranges::max(layout.input.table, {}, &Extent::bytes).bytes;
  Task task = task_of(Collective::reduce_scatter, Algorithm::automatic, bytes, arithmetic, layout);
  task.key.kind = kind;
  task.key.root = static_cast<int>(layout.input.table.size());
  return task;
}

// Enqueues calls on all ranks of a group, and remembers what the serial reference gives for them.
class CheckedCalls {
 public:
  CheckedCalls(const Conditions& conditions, const std::vector<int>& hosts)
      : group(conditions, hosts), seed_(1000 * conditions.seed) {}

  Bytes random_bytes(DataType type, std::size_t bytes) {
    return reference::random_elements(type, bytes / size_of(type), ++seed_);
  }

  void expect(int rank, DataType type, Extent output, Bytes expected) {
    outputs_.push_back({rank, type, output, std::move(expected)});
  }

  void allreduce(Algorithm algorithm, DataType type, std::size_t bytes, bool is_in_place = false) {
    std::vector<Bytes> inputs;
    for (int rank = 0; rank < group.size(); ++rank) inputs.push_back(random_bytes(type, bytes));
    const Bytes sum = reference::reduce(type, ReduceOp::sum, inputs);
    for (int rank = 0; rank < group.size(); ++rank) {
      const Extent output = group[rank].make_buffer(is_in_place ? inputs[rank] : Bytes(bytes));
      const Extent input = is_in_place ? output : group[rank].make_input(inputs[rank]);
      group[rank].enqueue(
          allreduce_of(algorithm, {type, ReduceOp::sum, group.size()}, input, output));
      expect(rank, type, output, sum);
    }
  }

  // Each rank's buffer starts `shift` bytes into a line.
  void broadcast(int root, std::size_t bytes, std::size_t shift = 0) {
    const Bytes data = random_bytes(DataType::uint8, bytes);
    for (int rank = 0; rank < group.size(); ++rank) {
      const Extent buffer = group[rank].make_buffer(rank == root ? data : Bytes(bytes), shift);
      Task task = task_of(Collective::broadcast, Algorithm::tree, bytes, {}, {{buffer}, {buffer}});
      task.key.root = root;
      group[rank].enqueue(task);
      expect(rank, DataType::uint8, buffer, data);
    }
  }

  AssertionResult run(std::uint64_t timeout = Machine::kMaxSteps) {
    group.run({}, timeout);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const auto& [rank, type, output, expected] = outputs_[i];
      if (AssertionResult result = reference::same_elements(type, bytes_in(output), expected);
          !result)
        return result << " in output " << i << ", on rank " << rank;
    }
    for (int rank = 0; rank < group.size(); ++rank) {
      if (group[rank].control().failure != 0)
        return testing::AssertionFailure() << "rank " << rank << " has reported a failure";
    }
    return testing::AssertionSuccess();
  }

  SimulatedGroup group;

 private:
  struct Output {
    int rank;
    DataType type;
    Extent extent;
    Bytes expected;
  };

  std::uint64_t seed_;
  std::vector<Output> outputs_;
};

// The second call has more slices than there are slots, so one kernel reads a slot twice.
inline AssertionResult allreduce_in_one_shot(const Conditions& conditions) {
  CheckedCalls calls(conditions, {0, 0, 0});
  calls.allreduce(Algorithm::all_pairs, DataType::float32, 100);
  calls.allreduce(Algorithm::all_pairs, DataType::float32, 3 * kTileBytes + 20);
  calls.allreduce(Algorithm::all_pairs, DataType::float32, kTileBytes, /*is_in_place=*/true);
  return calls.run();
}

// Ranks 0 and 1 share windows. The first call has more slices than the proxy has lanes.
inline AssertionResult allreduce_across_hosts(const Conditions& conditions) {
  CheckedCalls calls(conditions, {0, 0, 1});
  calls.allreduce(Algorithm::all_pairs, DataType::float32, 3 * kTileBytes + 20);
  calls.allreduce(Algorithm::hierarchical, DataType::int32, kTileBytes);
  return calls.run();
}

}  // namespace gloo_rocm::amd_isa
