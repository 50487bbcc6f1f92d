// Waves, workgroups and launches that wait for each other, in many of the scheduler's orders.

#include "tests/gloo_rocm/hip/amd_isa/signalling.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/hip/amd_isa/stream.h"
#include "tests/gloo_rocm/hip/amd_isa/targets.h"

namespace gloo_rocm::amd_isa {
namespace {

using Words = std::vector<std::uint32_t>;

constexpr unsigned kBlocks = 4;
constexpr unsigned kSeeds = 50;

// The numbers from 1, with one number for each thread of so many blocks.
Words count_threads(unsigned blocks) {
  Words words(blocks * kSignallingThreads);
  std::iota(words.begin(), words.end(), 1);
  return words;
}

void allow(Stream& stream, Words& words) {
  stream.memory.allow_loads_and_stores(words.data(), words.size() * sizeof words[0]);
}

struct ReversalRun {
  explicit ReversalRun(Stream& stream) {
    allow(stream, values);
    allow(stream, tickets);
    stream.memory.allow_loads_and_stores(&total, sizeof total);
    stream.memory.allow_loads_and_stores(&counter, sizeof counter);
    const Reversal arguments{values.data(), &total, &counter, tickets.data()};
    EXPECT_EQ(launch_reversal(arguments, kBlocks, stream.handle()), hipSuccess);
    stream.gpu.finish();
  }

  bool has_reversed_each_block() const {
    Words expected = count_threads(kBlocks);
    for (auto block = expected.begin(); block != expected.end(); block += kSignallingThreads)
      std::reverse(block, block + kSignallingThreads);
    return values == expected;
  }

  // The first addition carries into the upper word.
  static constexpr std::uint64_t kFirstTotal = 0xffff'ffff;

  Words values = count_threads(kBlocks);
  Words tickets = Words(kBlocks);
  std::uint64_t total = kFirstTotal;
  std::uint32_t counter = 0;
};

// A chain of kBlocks blocks, and a last row whose flag the host raises.
struct ChainRun {
  void launch(Stream& stream, unsigned first, unsigned blocks, unsigned max_polls = 100'000) {
    allow(stream, rows);
    allow(stream, flags);
    const Chain arguments{rows.data(), flags.data(), first, max_polls};
    EXPECT_EQ(launch_chain(arguments, blocks, stream.handle()), hipSuccess);
  }

  void expect_each_row_to_hold_the_sum_of_the_later_rows() const {
    Words expected = count_threads(kBlocks + 1);
    for (unsigned i = kBlocks * kSignallingThreads; i-- > 0;)
      expected[i] += expected[i + kSignallingThreads];
    EXPECT_EQ(rows, expected);
    EXPECT_EQ(flags, Words(kBlocks + 1, Chain::kDone));
  }

  Words rows = count_threads(kBlocks + 1);
  Words flags = Words(kBlocks + 1);
};

class Signalling : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(AmdIsa, Signalling, testing::ValuesIn(built_targets()), OnTarget::name);

TEST_P(Signalling, WavesShareLdsAcrossBarriersAndBlocksAddAtomically) {
  constexpr std::uint64_t kThreads = kBlocks * kSignallingThreads;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    Stream stream(target(), {}, seed);
    ReversalRun run(stream);
    EXPECT_TRUE(run.has_reversed_each_block());
    EXPECT_EQ(run.total, ReversalRun::kFirstTotal + kThreads * (kThreads + 1) / 2);
    EXPECT_EQ(run.counter, 0U);
    std::ranges::sort(run.tickets);
    EXPECT_EQ(run.tickets, (Words{0, 1, 2, 3}));
  }
}

TEST_P(Signalling, TheSeedDecidesTheOrderOfTheBlocks) {
  std::set<Words> orders;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    Stream stream(target(), {}, seed);
    Stream again(target(), {}, seed);
    const Words order = ReversalRun(stream).tickets;
    EXPECT_EQ(ReversalRun(again).tickets, order);
    orders.insert(order);
  }
  EXPECT_GE(orders.size(), 12U) << "of the 24 orders of four blocks";
}

TEST_P(Signalling, AMissingBarrierIsCaught) {
  Stream stream(
      target(),
      {{"s_barrier_signal", "s_nop"}, {"s_barrier_wait", "s_nop"}, {"s_barrier", "s_nop"}});
  EXPECT_FALSE(ReversalRun(stream).has_reversed_each_block());
  EXPECT_GT(stream.replaced(), 0);
}

// The sum is the last word of the kernel's LDS.
TEST_P(Signalling, AnAccessOutsideLdsIsRefused) {
  Stream stream(target(), {{"offset:1024", "offset:1028"}});
  EXPECT_THAT_CALL([&] { const ReversalRun run(stream); },
                   throws_saying<Fault>("outside the workgroup's LDS"));
  EXPECT_GT(stream.replaced(), 0);
}

// Each block waits for a later block, so running the blocks or the launches in order would fail.
TEST_P(Signalling, BlocksOfTwoLaunchesWaitForEachOthersFlags) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    Stream stream(target(), {}, seed);
    ChainRun chain;
    chain.flags.back() = Chain::kDone;
    chain.launch(stream, 0, 2);
    chain.launch(stream, 2, 2);
    stream.gpu.finish();
    chain.expect_each_row_to_hold_the_sum_of_the_later_rows();
  }
}

TEST_P(Signalling, TheHostCanRaiseAFlagWhileBlocksWait) {
  Stream stream(target());
  ChainRun chain;
  chain.launch(stream, 0, kBlocks);
  EXPECT_FALSE(stream.gpu.advance(10'000));
  EXPECT_EQ(chain.rows, count_threads(kBlocks + 1));
  chain.flags.back() = Chain::kDone;
  stream.gpu.finish();
  chain.expect_each_row_to_hold_the_sum_of_the_later_rows();
}

TEST_P(Signalling, AWaitForAFlagThatNeverComesEndsAtItsBound) {
  Stream stream(target());
  ChainRun chain;
  chain.launch(stream, 0, kBlocks, /*max_polls=*/100);
  stream.gpu.finish();
  EXPECT_EQ(chain.rows, count_threads(kBlocks + 1));
  chain.flags.pop_back();
  EXPECT_EQ(chain.flags, Words(kBlocks, Chain::kTimedOut));
}

}  // namespace
}  // namespace gloo_rocm::amd_isa
