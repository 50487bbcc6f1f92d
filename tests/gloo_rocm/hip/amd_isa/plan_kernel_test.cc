// The AMD machine code of the plan kernel, on several GPUs whose caches are as stale as they may
// be.

#include <map>
#include <set>

#include "gloo_rocm/reduce/rules.h"
#include "support/names.h"
#include "tests/gloo_rocm/hip/amd_isa/checked_calls.h"
#include "tests/gloo_rocm/hip/amd_isa/targets.h"

namespace gloo_rocm::amd_isa {
namespace {

AssertionResult allreduce_in_two_shots(const Conditions& conditions) {
  CheckedCalls calls(conditions, {0, 0, 0});
  calls.allreduce(Algorithm::direct, DataType::float32, 5 * kTileBytes + 20, /*is_in_place=*/true);
  calls.allreduce(Algorithm::direct, DataType::bfloat16, 1002);
  return calls.run();
}

// A root receives nothing, so only the acknowledgements keep it from overwriting a slot.
AssertionResult broadcast_many_slices(const Conditions& conditions) {
  CheckedCalls calls(conditions, {0, 0});
  calls.broadcast(0, 6 * kTileBytes + 7);
  calls.broadcast(0, 3000, /*shift=*/4);
  calls.broadcast(1, 1001, /*shift=*/1);
  return calls.run();
}

// Each call sums the last call's output, and no kernel boundary need lie between the two.
AssertionResult allreduce_on_alternating_streams(const Conditions& conditions) {
  constexpr Arithmetic kSum{DataType::int32, ReduceOp::sum, 2};
  using enum SimulatedRank::Turn;
  CheckedCalls calls(conditions, {0, 0});
  std::vector inputs{calls.random_bytes(kSum.type, kTileBytes),
                     calls.random_bytes(kSum.type, kTileBytes)};
  Extent last[] = {calls.group[0].make_input(inputs[0]), calls.group[1].make_input(inputs[1])};
  int stream = 1;
  for (const auto turn : {awaited_by_all_blocks, awaited_by_all_blocks, awaited_by_one_block}) {
    stream = 1 - stream;
    inputs.assign(2, reference::reduce(kSum.type, kSum.op, inputs));
    for (const int rank : {0, 1}) {
      const Extent output = calls.group[rank].make_buffer(Bytes(kTileBytes));
      calls.group[rank].enqueue(
          allreduce_of(Algorithm::all_pairs, kSum, std::exchange(last[rank], output), output),
          stream, turn);
      calls.expect(rank, kSum.type, output, inputs[0]);
    }
  }
  return calls.run();
}

// Two of the three ranks run at a time, so each kernel has to yield and to resume in mid-call.
AssertionResult allreduce_with_yielding_kernels(const Conditions& conditions) {
  constexpr Arithmetic kSum{DataType::float32, ReduceOp::sum, 3};
  constexpr std::size_t kBytes = 5 * kTileBytes;
  CheckedCalls calls(conditions, {0, 0, 0});
  std::vector<Bytes> inputs(3);
  for (Bytes& input : inputs) input = calls.random_bytes(kSum.type, kBytes);
  const Bytes sum = reference::reduce(kSum.type, kSum.op, inputs);
  std::map<int, std::unique_ptr<YieldingRun>> runs;
  for (const int rank : {0, 1, 2}) {
    const Extent buffer = calls.group[rank].make_buffer(inputs[rank]);
    runs[rank] =
        calls.group[rank].make_yielding_run(allreduce_of(Algorithm::direct, kSum, buffer, buffer));
    calls.expect(rank, kSum.type, buffer, sum);
  }
  for (int round = 0; !runs.empty(); ++round) {
    const int resting = round % 3;
    for (const auto& [rank, run] : runs) {
      if (rank != resting) run->advance();
    }
    if (round == 30 || !calls.group.machine().advance(Machine::kMaxSteps))
      return testing::AssertionFailure() << "the call has not ended in round " << round;
    std::erase_if(runs, [resting](const auto& each) {
      return each.first != resting && each.second->advance() == Progress::done;
    });
  }
  return calls.run();
}

// One share is empty, and the pairs of ranks need different numbers of slices.
AssertionResult exchange_uneven_shares(const Conditions& conditions) {
  constexpr std::size_t kBytes[3][3] = {{5, 0, 2 * kTileBytes + 3}, {70, 0, 16}, {1, 300, 40}};
  CheckedCalls calls(conditions, {0, 0, 0});
  Layout layouts[3];
  for (const int from : {0, 1, 2}) {
    for (const int to : {0, 1, 2}) {
      const Bytes share = calls.random_bytes(DataType::uint8, kBytes[from][to]);
      layouts[from].input.table.push_back(calls.group[from].make_input(share));
      layouts[to].output.table.push_back(calls.group[to].make_buffer(Bytes(share.size())));
      calls.expect(to, DataType::uint8, layouts[to].output.table.back(), share);
    }
  }
  for (const int rank : {0, 1, 2}) {
    std::size_t largest = 0;
    for (const int peer : {0, 1, 2})
      largest = std::max({largest, kBytes[rank][peer], kBytes[peer][rank]});
    layouts[rank].has_shares = true;
    Task task = task_of(Collective::all_to_all, Algorithm::direct, largest, {}, layouts[rank]);
    task.key.traits.is_uneven = true;
    calls.group[rank].enqueue(task);
  }
  return calls.run();
}

class PlanKernel : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(AmdIsa, PlanKernel, testing::ValuesIn(built_targets()), OnTarget::name);

TEST_P(PlanKernel, AllreducesInOneShotReuseTheSlots) {
  EXPECT_TRUE(is_always_right(allreduce_in_one_shot, {target()}));
}

TEST_P(PlanKernel, AllreducesInTwoShotsReuseTheSlots) {
  EXPECT_TRUE(is_always_right(allreduce_in_two_shots, {target()}));
}

TEST_P(PlanKernel, TheRootOfABroadcastWaitsForFreeSlots) {
  EXPECT_TRUE(is_always_right(broadcast_many_slices, {target()}));
}

TEST_P(PlanKernel, AllreducesAcrossHostsGoThroughTheProxy) {
  EXPECT_TRUE(is_always_right(allreduce_across_hosts, {target()}));
}

TEST_P(PlanKernel, ACallSeesTheResultOfTheLastCallOnAnotherStream) {
  EXPECT_TRUE(is_always_right(allreduce_on_alternating_streams, {target()}));
}

// The first kernel stops for a while before each of its last instructions in turn. The second call
// has time to run meanwhile, if the first kernel has let it.
TEST_P(PlanKernel, TheHostSeesTheLastTurnOfCallsOnTwoStreams) {
  const auto enqueue_copy = [](SimulatedRank& rank, int stream) {
    const Layout layout{{.table = {rank.make_input(Bytes(16))}},
                        {.table = {rank.make_buffer(Bytes(16))}},
                        /*has_shares=*/true};
    rank.enqueue(local_task_of(PlanKey::Kind::copy, {}, layout), stream);
  };
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    SimulatedGroup alone({target(), seed}, {0});
    enqueue_copy(alone[0], 0);
    alone.machine().finish();
    for (std::uint64_t steps_left = 1; steps_left <= 30; ++steps_left) {
      SimulatedGroup group({target(), seed}, {0});
      enqueue_copy(group[0], 0);
      ASSERT_FALSE(group.machine().advance(alone.machine().steps_taken() - steps_left));
      enqueue_copy(group[0], 1);
      for (int beats = 0; beats < 30; ++beats) {
        ++group[0].control().heartbeat;
        group.machine().advance(1000, [](const Workgroup& block) { return block.launch == 0; });
      }
      group.run();
      ASSERT_EQ(group[0].control().turns.count, 2U) << "seed " << seed << ", " << steps_left;
    }
  }
}

// Only the first channel asks the host, and any channel may be the last to end.
TEST_P(PlanKernel, OnlyTheTurnsThatAnotherFollowsEndWithoutTellingTheHost) {
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    SimulatedGroup group({target(), seed}, {0});
    QueueControl& control = group[0].control();
    control.followed_turns = std::uint64_t{2} << 32 | 2;
    for (const auto& [bytes, told] : {std::pair<std::size_t, unsigned>{16, 1},
                                      {16, 1},
                                      {4 * kTileBytes, 1},
                                      {4 * kTileBytes, 4}}) {
      const Layout layout{{.table = {group[0].make_input(Bytes(bytes))}},
                          {.table = {group[0].make_buffer(Bytes(bytes))}},
                          /*has_shares=*/true};
      group[0].enqueue(local_task_of(PlanKey::Kind::copy, {}, layout));
      group.machine().finish();
      EXPECT_EQ(control.turns.count, told) << "seed " << seed << ", " << bytes << " bytes";
    }
  }
}

TEST_P(PlanKernel, AKernelThatYieldsResumesWhereItStopped) {
  EXPECT_TRUE(is_always_right(allreduce_with_yielding_kernels, {target()}));
}

TEST_P(PlanKernel, AKernelThatYieldsWritesNothingIfItIsCancelledBeforeItStarts) {
  SimulatedGroup group({target()}, {0});
  const Extent output = group[0].make_buffer(Bytes(4 * kTileBytes));
  const Extent input = group[0].make_input(Bytes(output.bytes, std::byte{1}));
  const Layout layout{{.table = {input}}, {.table = {output}}, /*has_shares=*/true};
  // The end of the run cancels its kernel.
  group[0].make_yielding_run(local_task_of(PlanKey::Kind::copy, {}, layout))->advance();
  group.machine().finish();
  EXPECT_EQ(bytes_in(output), Bytes(output.bytes));
  EXPECT_EQ(static_cast<KernelFailure>(group[0].control().failure), KernelFailure::aborted);
}

TEST_P(PlanKernel, AnAllToAllExchangesUnevenShares) {
  EXPECT_TRUE(is_always_right(exchange_uneven_shares, {target()}));
}

TEST_P(PlanKernel, EightRanksServeAllTheirPeersAtOnce) {
  CheckedCalls calls({target()}, std::vector(8, 0));
  calls.allreduce(Algorithm::direct, DataType::bfloat16, 4002);
  EXPECT_TRUE(calls.run());
}

TEST_P(PlanKernel, CopiesManySharesOfAnyLengthAndAlignment) {
  constexpr std::size_t kLengths[] = {1, 15, 16, 0, 17, 47, 300, 9001, 64, 130, 2000};
  for (const std::size_t shift : {0, 4, 1}) {
    CheckedCalls calls({target()}, {0});
    Layout layout{{}, {}, /*has_shares=*/true};
    for (std::size_t share = 0; share < kMostStagedPlaces; ++share) {
      const Bytes data = calls.random_bytes(DataType::uint8, kLengths[share % std::size(kLengths)]);
      layout.input.table.push_back(calls.group[0].make_input(data, shift));
      layout.output.table.push_back(calls.group[0].make_buffer(Bytes(data.size())));
      calls.expect(0, DataType::uint8, layout.output.table.back(), data);
    }
    calls.group[0].enqueue(local_task_of(PlanKey::Kind::copy, {}, layout));
    EXPECT_TRUE(calls.run()) << "shift " << shift;
  }
}

TEST_P(PlanKernel, WaitsForEachWriteBack) {
  EXPECT_TRUE(broadcast_many_slices({target(), 0, require_waits_after_write_backs}));
}

TEST_P(PlanKernel, TheSeedDecidesTheSchedule) {
  const auto steps_with = [](std::uint64_t seed) {
    CheckedCalls calls({target(), seed}, {0, 0});
    calls.broadcast(0, 16);
    EXPECT_TRUE(calls.run());
    return calls.group.machine().steps_taken();
  };
  EXPECT_EQ(steps_with(1), steps_with(1));
  EXPECT_GT((std::set{steps_with(1), steps_with(2), steps_with(3)}.size()), 1U);
}

// Two ranks, whose outputs of type int32 span two slices.
class FailingPlanKernel : public OnTarget {
 protected:
  static constexpr std::size_t kBytes = kTileBytes + 20;

  static Extent enqueue(SimulatedRank& rank, ReduceOp op = ReduceOp::sum) {
    const Extent output = rank.make_buffer(Bytes(kBytes));
    rank.enqueue(allreduce_of(Algorithm::all_pairs, {DataType::int32, op, 2},
                              rank.make_input(Bytes(kBytes)), output));
    return output;
  }

  static AssertionResult is_poisoned(Extent output) {
    Bytes poison(kBytes);
    for (std::size_t i = 0; i < kBytes; i += 4) store(&poison[i], INT32_MIN);
    return reference::same_elements(DataType::int32, bytes_in(output), poison);
  }

  static KernelFailure failure_of(SimulatedRank& rank) {
    return static_cast<KernelFailure>(rank.control().failure);
  }
};
INSTANTIATE_TEST_SUITE_P(AmdIsa, FailingPlanKernel, testing::ValuesIn(built_targets()),
                         OnTarget::name);

// The host reads both labels as soon as it sees the failure, while the kernel still runs.
TEST_P(FailingPlanKernel, ReportsBothLabelsOfADisagreement) {
  constexpr ReduceOp kOps[] = {ReduceOp::sum, ReduceOp::max};
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    SimulatedGroup group({target(), seed}, {0, 0});
    const Extent outputs[] = {enqueue(group[0], kOps[0]), enqueue(group[1], kOps[1])};
    while (group[0].control().failure == 0 && group[1].control().failure == 0) {
      ASSERT_FALSE(group.machine().advance(20));
      ASSERT_LT(group.machine().steps_taken(), Machine::kMaxSteps);
      for (const int rank : {0, 1}) ++group[rank].control().heartbeat;
    }
    const int first = group[0].control().failure != 0 ? 0 : 1;
    const QueueControl& control = group[first].control();
    EXPECT_EQ(failure_of(group[first]), KernelFailure::wrong_label);
    EXPECT_EQ(control.disagreeing_neighbour, 1U - first);
    EXPECT_EQ(std::bit_cast<CallHeader>(control.expected).signature.op, kOps[first]);
    EXPECT_EQ(std::bit_cast<CallHeader>(control.found).signature.op, kOps[1 - first]);
    EXPECT_EQ(std::bit_cast<CallHeader>(control.found).sequence, 1U);
    group.run();
    for (const Extent output : outputs) EXPECT_TRUE(is_poisoned(output));
  }
}

TEST_P(FailingPlanKernel, NamesALateRankAndEndsAtAnAbortAndSoDoesTheNextCall) {
  SimulatedGroup group({target()}, {0, 0});
  const Extent outputs[] = {enqueue(group[0]), enqueue(group[0])};
  group.run({}, /*timeout=*/200'000);
  EXPECT_EQ(failure_of(group[0]), KernelFailure::aborted);
  EXPECT_EQ(group[0].control().awaited[0], 0U);
  EXPECT_NE(group[0].control().awaited[1], 0U);
  for (const Extent output : outputs) EXPECT_TRUE(is_poisoned(output));
}

TEST_P(FailingPlanKernel, EndsByItselfIfTheHostIsSilent) {
  for (const int host_of_peer : {0, 1}) {
    SimulatedGroup group({target()}, {0, host_of_peer});
    const Extent output = enqueue(group[0]);
    group.machine().finish();
    EXPECT_EQ(failure_of(group[0]), KernelFailure::host_is_silent);
    EXPECT_TRUE(is_poisoned(output));
  }
}

// A rank that is alone waits for nothing, so only the receive can make its collective fail.
TEST_P(FailingPlanKernel, PoisonsItsOutputBehindAReceiveThatHasFailed) {
  for (const bool follows_receive : {false, true}) {
    SimulatedGroup group({target()}, {0});
    if (follows_receive)
      group[0].enqueue_message(group[0].make_buffer(Bytes(16)), /*is_send=*/false, std::nullopt);
    const Extent output = enqueue(group[0]);
    group.machine().finish();
    EXPECT_EQ(static_cast<bool>(is_poisoned(output)), follows_receive);
  }
}

// The plan kernel has its own copy of every reduction. A rank folds its shares with them.
class PlanReductions : public OnTarget {
 protected:
  // Each source and the target start `shift` bytes into a line.
  static void fold(CheckedCalls& calls, DataType type, ReduceOp op, int sources, std::size_t bytes,
                   std::size_t shift) {
    constexpr double kFactor = 0.3;
    SimulatedRank& rank = calls.group[0];
    std::vector<Bytes> inputs;
    Layout layout{{}, {.table = {rank.make_buffer(Bytes(bytes), shift)}}, /*has_shares=*/true};
    for (int source = 0; source < sources; ++source) {
      inputs.push_back(calls.random_bytes(type, bytes));
      layout.input.table.push_back(rank.make_input(inputs.back(), shift));
    }
    rank.enqueue(local_task_of(PlanKey::Kind::fold, {type, op, sources, kFactor}, layout));
    calls.expect(0, type, layout.output.table[0], reference::reduce(type, op, inputs, kFactor));
  }
};
INSTANTIATE_TEST_SUITE_P(AmdIsa, PlanReductions, testing::ValuesIn(built_targets()),
                         OnTarget::name);

// Seven sources take more than one batch of loads. With more sources than LDS holds, the table lies
// in pinned memory, and the last sources' addresses in GPU memory.
TEST_P(PlanReductions, OfEveryTypeAndOperatorMatchTheReferenceAlignedOrNot) {
  for (const DataType type : enumerators<DataType>()) {
    for (const ReduceOp op : enumerators<ReduceOp>()) {
      if (op == ReduceOp::custom || why_undefined(type, op) != nullptr) continue;
      CheckedCalls calls({target()}, {0});
      const std::size_t element = size_of(type);
      fold(calls, type, op, 7, 1024 - element, 0);
      fold(calls, type, op, 3, 63 * element, std::min<std::size_t>(element, 8));
      fold(calls, type, op, kMostStagedPlaces + 2, 4 * element, 0);
      EXPECT_TRUE(calls.run()) << name_of(type) << ", " << name_of(op);
    }
  }
}

TEST_P(PlanReductions, TakeSeveralPacksPerThread) {
  CheckedCalls calls({target()}, {0});
  fold(calls, DataType::bfloat16, ReduceOp::average, 3, 40'002, 0);
  EXPECT_TRUE(calls.run());
}

}  // namespace
}  // namespace gloo_rocm::amd_isa
