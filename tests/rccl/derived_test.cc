// Communicators that are made from another: split, shrink and grow.

#include <algorithm>
#include <thread>

#include "tests/rccl/checked_calls.h"

namespace gloo_rocm {
namespace {

using Split = RcclTest;
using Shrink = RcclTest;
using Grow = RcclTest;

// All ranks call this together. Those that are not in the new communicator have null.
void expect_place(TestRank& self, ncclComm_t comm, int rank, int size) {
  self.settle();
  if (comm != nullptr) {
    EXPECT_EQ(rank_in(comm), rank);
    EXPECT_EQ(size_of(comm), size);
    run_checked(self, {.function = Function::reduce_scatter}, comm);
  }
  self.settle();
}

TEST_F(Split, RanksOfOneColorAreOrderedByKeyAndThenByRank) {
  run_joined(4, [](TestRank& self) {
    const int color = self.rank() % 2;
    ncclComm_t& part = self.new_comm();
    ASSERT_OK(ncclCommSplit(self.comm(), color, color == 0 ? -self.rank() : 7, &part, nullptr));
    expect_place(self, part, std::array{1, 0, 0, 1}[self.rank()], 2);
    run_checked(self);
  });
}

TEST_F(Split, ARankWithoutAColorGetsNull) {
  run_joined(3, [](TestRank& self) {
    ncclComm_t& part = self.new_comm() = self.comm();
    const int color = self.rank() == 0 ? NCCL_SPLIT_NOCOLOR : 5;
    EXPECT_OK(ncclCommSplit(self.comm(), color, 0, &part, nullptr));
    EXPECT_EQ(part == nullptr, self.rank() == 0);
    expect_place(self, part, self.rank() - 1, 2);
    ncclComm_t none = self.comm();
    EXPECT_OK(ncclCommSplit(self.comm(), NCCL_SPLIT_NOCOLOR, 0, &none, nullptr));
    EXPECT_EQ(none, nullptr);
  });
}

TEST_F(Split, APartOutlivesItsParent) {
  run_joined(2, [](TestRank& self) {
    ncclComm_t part = self.duplicate();
    EXPECT_OK(ncclCommDestroy(std::exchange(self.comm(), nullptr)));
    expect_place(self, part, self.rank(), 2);
  });
}

TEST_F(Split, OneThreadMaySplitAllRanksTwiceInAGroup) {
  std::deque<TestRank> ranks = all_ranks(3);
  std::vector<std::pair<TestRank*, ncclComm_t*>> parts;
  ASSERT_OK(grouped([&] {
    for (TestRank& each : ranks) {
      for (const int color : {each.rank() / 2, 0}) {
        ncclComm_t* part = parts.emplace_back(&each, &each.new_comm()).second;
        EXPECT_OK(ncclCommSplit(each.comm(), color, 0, part, nullptr));
      }
    }
  }));
  std::vector<int> sizes;
  std::vector<CheckedCollective> calls;
  for (const auto& [rank, part] : parts) {
    sizes.push_back(size_of(*part));
    calls.emplace_back(*rank, Shape{}, *part);
  }
  EXPECT_EQ(sizes, (std::vector{2, 3, 2, 3, 1, 3}));
  EXPECT_OK(grouped([&] {
    for (const CheckedCollective& call : calls) EXPECT_OK(call.start());
  }));
  for (const CheckedCollective& call : calls) call.check();
}

TEST_F(Split, OfAParentThatDoesNotBlockIsInProgressUntilAllRanksHaveCalledIt) {
  const ncclUniqueId id = new_id();
  run_unjoined(2, [&](TestRank& self) {
    ncclConfig_t config = non_blocking();
    EXPECT_EQ(ncclCommInitRankConfig(&self.comm(), 2, id, self.rank(), &config), ncclInProgress);
    ASSERT_OK(await(self.comm()));
    ncclComm_t& part = self.new_comm();
    if (self.rank() == 1) self.meet();
    EXPECT_EQ(ncclCommSplit(self.comm(), 0, -self.rank(), &part, nullptr), ncclInProgress);
    if (self.rank() == 0) {
      EXPECT_EQ(async_error(self.comm()), ncclInProgress);
      EXPECT_EQ(async_error(part), ncclInProgress);
      self.meet();
    }
    ASSERT_OK(await(self.comm()));
    EXPECT_OK(async_error(part));
    expect_place(self, part, 1 - self.rank(), 2);
    run_checked(self);
  });
}

// A watchdog that knows its communicator to be blocking takes any other result for a failure.
TEST_F(Split, AParentThatBlocksIsNeverInProgress) {
  run_joined(2, [](TestRank& self) {
    const std::jthread watchdog([comm = self.comm()](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        ASSERT_OK(async_error(comm));
        std::this_thread::yield();
      }
    });
    self.duplicate();
  });
}

TEST_F(Split, WorksAfterARevokeThatHasEndedACall) {
  run_joined(3, [](TestRank& self) {
    const CheckedCollective unmatched(self, {});
    if (self.rank() == 0 && self.has_gpu()) EXPECT_OK(unmatched.start());
    EXPECT_OK(ncclCommRevoke(self.comm(), NCCL_REVOKE_DEFAULT));
    self.settle();
    EXPECT_OK(async_error(self.comm()));
    EXPECT_ERROR(unmatched.start(), ncclInvalidUsage, "revoked");
    for (const int key : {self.rank(), 2 - self.rank()}) {
      ncclComm_t& part = self.new_comm();
      ASSERT_OK(ncclCommSplit(self.comm(), 0, key, &part, nullptr));
      expect_place(self, part, key, 3);
    }
  });
}

ncclComm_t shrink(TestRank& self, ncclComm_t parent, std::vector<int> excluded, int flags) {
  if (parent == nullptr || std::ranges::count(excluded, rank_in(parent)) > 0) return nullptr;
  ncclComm_t& smaller = self.new_comm();
  EXPECT_OK(ncclCommShrink(parent, excluded.data(), static_cast<int>(excluded.size()), &smaller,
                           nullptr, flags));
  return smaller;
}

TEST_F(Shrink, ByDefaultTheParentStaysUsableAndCanShrinkAgain) {
  run_joined(3, [](TestRank& self) {
    for (const int excluded : {1, 1, 0}) {
      ncclComm_t smaller = shrink(self, self.comm(), {excluded}, NCCL_SHRINK_DEFAULT);
      expect_place(self, smaller, self.rank() - (self.rank() > excluded ? 1 : 0), 2);
      run_checked(self);
      self.settle();
    }
  });
}

TEST_F(Shrink, AShrunkCommunicatorShrinksToOneRank) {
  run_joined(4, [](TestRank& self) {
    ncclComm_t smaller = shrink(self, self.comm(), {3, 0}, NCCL_SHRINK_DEFAULT);
    expect_place(self, smaller, self.rank() - 1, 2);
    expect_place(self, shrink(self, smaller, {0}, NCCL_SHRINK_ABORT), 0, 1);
  });
}

TEST_F(Shrink, WithAbortItEndsTheParentsCalls) {
  run_joined(3, [](TestRank& self) {
    const CheckedCollective unmatched(self, {});
    if (self.rank() != 1 && self.has_gpu()) EXPECT_OK(unmatched.start());
    self.meet();
    ncclComm_t smaller = shrink(self, self.comm(), {1}, NCCL_SHRINK_ABORT);
    expect_place(self, smaller, self.rank() / 2, 2);
    if (self.rank() != 1) EXPECT_ERROR(unmatched.start(), ncclInvalidUsage, "revoked");
    if (self.rank() != 1) EXPECT_OK(ncclCommFinalize(self.comm()));
  });
}

TEST_F(Grow, MembersKeepTheirRanksAndTheirOldCommunicator) {
  const ncclUniqueId first = new_id();
  ncclUniqueId second{};
  run_unjoined(4, [&](TestRank& self) {
    const bool is_member = self.rank() < 2;
    if (is_member) EXPECT_OK(ncclCommInitRank(&self.comm(), 2, first, self.rank()));
    if (self.rank() == 1) EXPECT_OK(ncclCommGetUniqueId(self.comm(), &second));
    self.meet();
    ncclComm_t& larger = self.new_comm();
    EXPECT_OK(ncclCommGrow(self.comm(), 4, self.rank() == 0 ? nullptr : &second,
                           is_member ? -1 : self.rank(), &larger, nullptr));
    EXPECT_NE(larger, nullptr);
    expect_place(self, larger, self.rank(), 4);
    expect_place(self, self.comm(), self.rank(), 2);
  });
}

TEST_F(Grow, FailsIfNoMemberHasTheIdAndLeavesTheParentUsable) {
  run_joined(2, [](TestRank& self) {
    ncclComm_t& larger = self.new_comm();
    EXPECT_ERROR(ncclCommGrow(self.comm(), 3, nullptr, -1, &larger, nullptr), ncclInvalidUsage,
                 "no member");
    EXPECT_EQ(larger, nullptr);
    run_checked(self);
  });
}

}  // namespace
}  // namespace gloo_rocm
