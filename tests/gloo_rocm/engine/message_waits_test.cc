// When the host recalls an enqueued send. The tests in hip/ run such sends.
#include "gloo_rocm/engine/message_waits.h"

#include <gtest/gtest.h>

namespace gloo_rocm {
namespace {

// Neighbour 0 is sending to neighbour 1. `receivers` has whom the others are sending to, from 1 on.
bool is_recalled(const std::vector<std::vector<unsigned>>& receivers) {
  BlockedSends blocked{};
  for (std::size_t i = 0; i < receivers.size(); ++i) {
    for (const unsigned receiver : receivers[i]) blocked.at(1 + i) |= 1U << receiver;
  }
  return may_be_deadlocked(blocked, 0, 1);
}

TEST(BlockedSend, MayBeDeadlockedInACycleOfAnyLengthAndDirection) {
  EXPECT_TRUE(is_recalled({{0}}));
  EXPECT_TRUE(is_recalled({{2}, {3}, {0}}));
  EXPECT_TRUE(is_recalled({{4}, {0}, {2}, {3}}));
  EXPECT_TRUE(is_recalled({{2, 3}, {}, {0}}));
}

TEST(BlockedSend, MayBeDeadlockedIfItsChainLeavesTheHost) {
  EXPECT_TRUE(is_recalled({{2}, {kMaxNeighbours}}));
}

TEST(BlockedSend, IsOnlyLateInAChainOrBesideACycleOfOthers) {
  EXPECT_FALSE(is_recalled({}));
  EXPECT_FALSE(is_recalled({{2}, {3}}));
  EXPECT_FALSE(is_recalled({{}, {0, kMaxNeighbours}}));
  EXPECT_FALSE(is_recalled({{2}, {3}, {2}}));
}

}  // namespace
}  // namespace gloo_rocm
