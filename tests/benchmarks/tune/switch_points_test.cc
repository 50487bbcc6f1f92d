#include "benchmarks/tune/switch_points.h"

#include <gmock/gmock.h>

namespace gloo_rocm::bench {
namespace {

using testing::ElementsAre;
using enum Algorithm;

Trial trial_at(std::uint64_t bytes, double star_time, double relay_time = 1000) {
  return {bytes, direct, {{direct, 100}, {star, star_time}, {relay, relay_time}}};
}

TEST(SwitchPoints, LieHalfwayByRatioAndEndSoonAfterTheLargestSize) {
  const std::vector trials{trial_at(16, 50), trial_at(64, 50), trial_at(256, 95),
                           trial_at(1024, 70, 60)};
  EXPECT_THAT(switch_points_of(trials),
              ElementsAre(SwitchPoint{0, star}, SwitchPoint{128, automatic},
                          SwitchPoint{512, relay}, SwitchPoint{2049, automatic}));
}

TEST(SwitchPoints, BeginSoonBeforeTheSmallestSize) {
  EXPECT_THAT(switch_points_of(std::vector{trial_at(4096, 50)}),
              ElementsAre(SwitchPoint{2048, star}, SwitchPoint{8193, automatic}));
}

TEST(SwitchPoints, GrowEvenBetweenNeighbouringSizes) {
  const std::vector trials{trial_at(0, 50), trial_at(1, 99, 50), trial_at(2, 50)};
  EXPECT_THAT(switch_points_of(trials),
              ElementsAre(SwitchPoint{0, star}, SwitchPoint{1, relay}, SwitchPoint{2, star},
                          SwitchPoint{5, automatic}));
}

TEST(SwitchPoints, AreNoneWhereTheLibraryChoosesWell) {
  EXPECT_THAT(switch_points_of(std::vector{trial_at(16, 95), trial_at(64, 200)}), ElementsAre());
}

TEST(AnAlgorithm, IsDroppedOnlyIfItIsMuchSlowerAndTheGapGrows) {
  EXPECT_TRUE(can_be_dropped(star, trial_at(1 << 18, 300), trial_at(1 << 20, 500)));
  EXPECT_FALSE(can_be_dropped(star, trial_at(1 << 18, 900), trial_at(1 << 20, 500)));
  EXPECT_FALSE(can_be_dropped(star, trial_at(1 << 18, 100), trial_at(1 << 20, 300)));
  EXPECT_FALSE(can_be_dropped(star, trial_at(16, 300), trial_at(64, 500)));
}

}  // namespace
}  // namespace gloo_rocm::bench
