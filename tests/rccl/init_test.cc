// The ways to make a communicator from an ID.

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "tests/rccl/checked_calls.h"
#include "tests/rccl/other_process.h"

namespace gloo_rocm {
namespace {

using Init = RcclTest;

void expect_member(TestRank& self) {
  int gpu = -2;
  EXPECT_OK(ncclCommCuDevice(self.comm(), &gpu));
  EXPECT_EQ(gpu, self.gpu());
  EXPECT_EQ(rank_in(self.comm()), self.rank());
  EXPECT_EQ(size_of(self.comm()), self.size());
  self.meet();
  run_checked(self);
}

void expect_members(std::deque<TestRank>& ranks) {
  std::vector<CheckedCollective> calls;
  for (TestRank& each : ranks) {
    int gpu = -2;
    EXPECT_OK(ncclCommCuDevice(each.comm(), &gpu));
    EXPECT_EQ(gpu, each.gpu());
    EXPECT_EQ(rank_in(each.comm()), each.rank());
    calls.emplace_back(each, Shape{});
  }
  EXPECT_OK(grouped([&] {
    for (const CheckedCollective& call : calls) EXPECT_OK(call.start());
  }));
  for (const CheckedCollective& call : calls) call.check();
}

// The variable has a value for the life of this object. No other thread may run at either end.
class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    ::setenv(name, value.c_str(), 1);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { ::unsetenv(name_); }

 private:
  const char* name_;
};

TEST_F(Init, InitRankGivesEachRankItsNumberAndItsGpu) {
  run_joined(4, expect_member);
}

TEST_F(Init, InitAllMakesEveryRank) {
  std::deque<TestRank> ranks = all_ranks(4);
  expect_members(ranks);
}

TEST_F(Init, InitAllWithoutAListStartsAtGpuZero) {
  std::deque<TestRank> ranks;
  ASSERT_OK(ncclCommInitAll(&ranks.emplace_back(0, 1).comm(), 1, nullptr));
  expect_members(ranks);
}

TEST_F(Init, OneThreadMayStartAllRanksInAGroup) {
  const ncclUniqueId id = new_id();
  std::deque<TestRank> ranks;
  ASSERT_OK(grouped([&] {
    for (int rank = 0; rank < 3; ++rank)
      EXPECT_OK(ncclCommInitRank(&ranks.emplace_back(rank, 3).comm(), 3, id, rank));
  }));
  expect_members(ranks);
}

TEST_F(Init, ARefusedStartInAGroupLeavesNoHandles) {
  const ncclUniqueId id = new_id();
  std::array<ncclComm_t, 2> comms{};
  const auto body = [&] {
    EXPECT_OK(ncclCommInitRank(comms.data(), 2, id, 0));
    EXPECT_ERROR(ncclCommInitRank(&comms[1], 2, id, 2), ncclInvalidArgument, "the rank is 2");
  };
  EXPECT_ERROR(grouped(body), ncclInvalidArgument, "the rank is 2");
  EXPECT_EQ(comms, (std::array<ncclComm_t, 2>{}));
}

// The sizes are those of releases 2.14, 2.17, 2.27 and a later one. A sanitizer sees a read beyond.
TEST_F(Init, AConfigMayBeOfAnOlderOrALaterRelease) {
  const ncclUniqueId id = new_id();
  run_unjoined(4, [&](TestRank& self) {
    ncclConfig_t full = NCCL_CONFIG_INITIALIZER;
    full.size = std::array{24, 40, 72, 200}[self.rank()];
    full.blocking = 1;
    Bytes given(full.size, std::byte{0xab});
    std::memcpy(given.data(), &full, std::min(full.size, sizeof full));
    ASSERT_OK(ncclCommInitRankConfig(&self.comm(), 4, id, self.rank(),
                                     reinterpret_cast<ncclConfig_t*>(given.data())));
    expect_member(self);
  });
}

TEST_F(Init, ErrorsUseTheNameInTheConfig) {
  const ncclUniqueId id = new_id();
  run_unjoined(2, [&](TestRank& self) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.commName = "tensor parallel";
    ASSERT_OK(ncclCommInitRankConfig(&self.comm(), 2, id, self.rank(), &config));
    std::array<int, 2> data{};
    EXPECT_ERROR(ncclAllReduce(data.data(), data.data(), 1 + self.rank(), ncclInt32, ncclSum,
                               self.comm(), nullptr),
                 ncclInvalidUsage, "tensor parallel");
  });
}

TEST_F(Init, AStartThatDoesNotBlockIsInProgressUntilAllRanksHaveCome) {
  const ncclUniqueId id = new_id();
  ncclConfig_t config = non_blocking();
  std::deque<TestRank> ranks;
  ncclComm_t& first = ranks.emplace_back(0, 2).comm();
  EXPECT_EQ(ncclCommInitRankConfig(&first, 2, id, 0, &config), ncclInProgress);
  EXPECT_EQ(async_error(first), ncclInProgress);
  EXPECT_ERROR(ncclBcast(nullptr, 0, ncclInt8, 0, first, nullptr), ncclInvalidUsage, "not started");
  EXPECT_EQ(ncclCommInitRankConfig(&ranks.emplace_back(1, 2).comm(), 2, id, 1, &config),
            ncclInProgress);
  for (TestRank& each : ranks) ASSERT_OK(await(each.comm()));
  expect_members(ranks);
}

TEST_F(Init, AGroupOfStartsThatDoNotBlockEndsInProgress) {
  const Variable blocking("NCCL_COMM_BLOCKING", "0");
  const ncclUniqueId id = new_id();
  std::deque<TestRank> ranks;
  const auto body = [&] {
    for (int rank = 0; rank < 2; ++rank)
      EXPECT_OK(ncclCommInitRank(&ranks.emplace_back(rank, 2).comm(), 2, id, rank));
  };
  EXPECT_EQ(grouped(body), ncclInProgress);
  for (TestRank& each : ranks) ASSERT_OK(await(each.comm()));
  expect_members(ranks);
}

TEST_F(Init, AbortEndsAStartThatLacksARank) {
  ncclConfig_t config = non_blocking();
  for (const std::vector<int>& present : {std::vector{0}, {1}, {0, 1}, {2, 1}}) {
    const ncclUniqueId id = new_id();
    std::vector<ncclComm_t> comms;
    for (const int rank : present) {
      EXPECT_EQ(ncclCommInitRankConfig(&comms.emplace_back(), 3, id, rank, &config),
                ncclInProgress);
    }
    const auto start = std::chrono::steady_clock::now();
    for (ncclComm_t comm : comms) EXPECT_OK(ncclCommAbort(comm));
    EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(5));
  }
}

TEST_F(Init, AStartThatDoesNotBlockReportsItsErrorToThePoll) {
  ncclUniqueId id{{1, 2, 3}};
  ncclConfig_t config = non_blocking();
  ncclComm_t comm = nullptr;
  EXPECT_EQ(ncclCommInitRankConfig(&comm, 2, id, 0, &config), ncclInProgress);
  EXPECT_ERROR(await(comm), ncclInvalidArgument, "damaged");
  EXPECT_ERROR(ncclBcast(nullptr, 0, ncclInt8, 0, comm, nullptr), ncclInvalidArgument, "damaged");
  EXPECT_OK(ncclCommAbort(comm));
}

TEST_F(Init, ScalableTakesSeveralIds) {
  std::array ids{new_id(), new_id()};
  run_unjoined(3, [&](TestRank& self) {
    ASSERT_OK(ncclCommInitRankScalable(&self.comm(), 3, self.rank(), 2, ids.data(), nullptr));
    expect_member(self);
  });
}

TEST_F(Init, TheIdMayComeFromAProcessThatIsNoRank) {
  const OtherProcess maker;
  run_unjoined(2, [&](TestRank& self) {
    ASSERT_OK(ncclCommInitRank(&self.comm(), 2, maker.id(), self.rank()));
    expect_member(self);
  });
}

// The socket keeps other tests from the port. It does not listen, so the library can.
TEST_F(Init, WithNcclCommIdEachRankMayMakeTheIdItselfTimeAfterTime) {
  const int holder = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t length = sizeof address;
  ASSERT_EQ(::setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), 0);
  ASSERT_EQ(::bind(holder, reinterpret_cast<sockaddr*>(&address), length), 0);
  ASSERT_EQ(::getsockname(holder, reinterpret_cast<sockaddr*>(&address), &length), 0);
  const Variable fixed("NCCL_COMM_ID", "127.0.0.1:" + std::to_string(ntohs(address.sin_port)));
  run_unjoined(2, [](TestRank& self) {
    ASSERT_OK(ncclCommInitRank(&self.comm(), 2, new_id(), self.rank()));
    expect_member(self);
    self.settle();
    ncclComm_t& second = self.new_comm();
    ASSERT_OK(ncclCommInitRank(&second, 2, new_id(), 1 - self.rank()));
    self.meet();
    run_checked(self, {.function = Function::allgather}, second);
  });
  ::close(holder);
}

TEST_F(Init, AnIdServesOnlyOneStart) {
  const ncclUniqueId id = new_id();
  run_unjoined(2, [&](TestRank& self) {
    ASSERT_OK(ncclCommInitRank(&self.comm(), 2, id, self.rank()));
    self.meet();
    const auto start = std::chrono::steady_clock::now();
    ncclComm_t& second = self.new_comm();
    EXPECT_NE(ncclCommInitRank(&second, 2, id, self.rank()), ncclSuccess);
    EXPECT_LT(std::chrono::steady_clock::now() - start, kLessThanTimeout);
    EXPECT_EQ(second, nullptr);
    expect_member(self);
  });
}

TEST_F(Init, ADamagedIdIsRefused) {
  ncclUniqueId flipped = new_id();
  flipped.internal[20] ^= 1;
  for (const ncclUniqueId& id : {flipped, ncclUniqueId{}}) {
    ncclComm_t comm = nullptr;
    EXPECT_ERROR(ncclCommInitRank(&comm, 2, id, 0), ncclInvalidArgument, "damaged");
    EXPECT_EQ(comm, nullptr);
  }
}

}  // namespace
}  // namespace gloo_rocm
