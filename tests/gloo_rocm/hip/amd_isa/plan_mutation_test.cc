// Taking synchronisation out of the plan kernel's machine code shows that its tests can fail.

#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/hip/amd_isa/checked_calls.h"
#include "tests/gloo_rocm/hip/amd_isa/targets.h"

namespace gloo_rocm::amd_isa {
namespace {

class MutatedPlanKernel : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(AmdIsa, MutatedPlanKernel, testing::ValuesIn(built_targets()),
                         OnTarget::name);

TEST_P(MutatedPlanKernel, FailsWithoutItsReleases) {
  EXPECT_FALSE(is_always_right(allreduce_in_one_shot, {target(), 0, drop_releases}));
  EXPECT_FALSE(is_always_right(allreduce_across_hosts, {target(), 0, drop_releases}));
}

TEST_P(MutatedPlanKernel, FailsIfOnlyTheSignallingWaveWaitsForItsStores) {
  EXPECT_FALSE(is_always_right(allreduce_in_one_shot, {target(), 0, drop_waits_before_barriers}));
}

TEST_P(MutatedPlanKernel, FailsWithoutItsAcquires) {
  EXPECT_FALSE(is_always_right(allreduce_in_one_shot, {target(), 0, drop_invalidations}));
  EXPECT_FALSE(is_always_right(allreduce_across_hosts, {target(), 0, drop_invalidations}));
}

TEST_P(MutatedPlanKernel, FailsIfItsPollsMayHitInACache) {
  EXPECT_FALSE(is_always_right(allreduce_in_one_shot, {target(), 0, cache_all_loads}));
}

TEST_P(MutatedPlanKernel, FailsWithoutItsWriteBacksWhereL2KeepsPinnedMemory) {
  if (!does_l2_keep_pinned_memory(target())) GTEST_SKIP() << "L2 keeps nothing that others read";
  EXPECT_FALSE(is_always_right(allreduce_across_hosts, {target(), 0, drop_write_backs}));
}

TEST_P(MutatedPlanKernel, FailsWithFencesAtDeviceScopeWhereL2KeepsPinnedMemory) {
  if (!does_l2_keep_pinned_memory(target())) GTEST_SKIP() << "L2 keeps nothing that others read";
  EXPECT_FALSE(is_always_right(allreduce_across_hosts, {target(), 0, narrow_fences}));
}

TEST_P(MutatedPlanKernel, FailsWithoutEitherInvalidationWhereTwoCachesComeBeforeL2) {
  if (!cache_layout_of(target()).has_shader_array_cache) GTEST_SKIP() << "only one cache does";
  EXPECT_FALSE(is_always_right(allreduce_in_one_shot, {target(), 0, drop("buffer_gl0_inv")}));
  EXPECT_FALSE(is_always_right(allreduce_in_one_shot, {target(), 0, drop("buffer_gl1_inv")}));
}

TEST_P(MutatedPlanKernel, FailsWithWindowsOfOrdinaryMemoryWhereNoLoadBypassesL2) {
  const auto is_right_with = [](MemoryKind windows) -> bool {
    CheckedCalls calls({.target = target(), .windows = windows}, {0, 0});
    calls.allreduce(Algorithm::all_pairs, DataType::float32, 100);
    return calls.run(/*timeout=*/300'000);
  };
  EXPECT_TRUE(is_right_with(MemoryKind::window));
  // The targets whose L2 keeps pinned memory are those whose loads can bypass L2.
  EXPECT_EQ(is_right_with(MemoryKind::ordinary), does_l2_keep_pinned_memory(target()));
}

// A wave then takes addresses from LDS before another wave has written them.
TEST_P(MutatedPlanKernel, FailsWithoutItsBarriers) {
  EXPECT_THAT_CALL([] { (void)allreduce_in_one_shot({target(), 0, drop_barriers}); },
                   throws_saying<Fault>("plan_kernel"));
}

TEST_P(MutatedPlanKernel, FailsWithTooLittleLds) {
  const auto shorten = [](Kernel& kernel) { kernel.descriptor.group_segment_fixed_size = 1024; };
  EXPECT_THAT_CALL([&] { (void)allreduce_in_one_shot({target(), 0, shorten}); },
                   throws_saying<Fault>("outside the workgroup's LDS"));
}

}  // namespace
}  // namespace gloo_rocm::amd_isa
