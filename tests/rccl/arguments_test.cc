// Bad arguments and stale handles, and the texts of errors.

#include <set>
#include <thread>

#include "tests/rccl/checked_calls.h"

#define EXPECT_REFUSED(call, words) EXPECT_ERROR(call, ncclInvalidArgument, words)

namespace gloo_rocm {
namespace {

using BadArguments = RcclTest;
using ErrorTexts = RcclTest;

TEST_F(BadArguments, ACallThatAllRanksRefuseLeavesTheCommunicatorUsable) {
  run_joined(2, [](TestRank& self) {
    ncclComm_t comm = self.comm();
    platform::Stream stream = self.stream();
    std::byte* data = self.upload(Bytes(64)).data;
    const std::array<std::size_t, 2> ones{1, 1};
    const std::array<std::size_t, 2> starts{0, 1};
    EXPECT_REFUSED(ncclAllReduce(nullptr, data, 1, ncclInt8, ncclSum, comm, stream), "send buffer");
    EXPECT_REFUSED(ncclAllGather(data, nullptr, 1, ncclInt8, comm, stream), "receive buffer");
    EXPECT_REFUSED(ncclBcast(data, 1, ncclNumTypes, 0, comm, stream), "ncclDataType_t");
    EXPECT_REFUSED(ncclAllReduce(data, data, 1, ncclInt8, ncclMaxRedOp, comm, stream), "operator");
    EXPECT_REFUSED(ncclBcast(data, 1, ncclInt8, -1, comm, stream), "the root is -1");
    EXPECT_REFUSED(ncclGather(data, data, 1, ncclInt8, 2, comm, stream), "the root is 2");
    EXPECT_REFUSED(ncclAlltoAll(data, data, SIZE_MAX / 2 + 1, ncclInt8, comm, stream), "count");
    EXPECT_REFUSED(ncclAllReduce(data, data + 1, 8, ncclInt8, ncclSum, comm, stream), "overlap");
    EXPECT_REFUSED(ncclSend(data, 1, ncclInt8, 2, comm, stream), "the peer is 2");
    EXPECT_REFUSED(ncclRecv(data, 1, ncclInt8, -1, comm, stream), "the peer is -1");
    EXPECT_REFUSED(ncclRecv(nullptr, 1, ncclInt8, self.next(), comm, stream), "null");
    EXPECT_REFUSED(ncclAlltoAllv(data, nullptr, starts.data(), data + 8, ones.data(), starts.data(),
                                 ncclInt8, comm, stream),
                   "null");
    EXPECT_REFUSED(ncclAlltoAllv(nullptr, ones.data(), starts.data(), data, ones.data(),
                                 starts.data(), ncclInt8, comm, stream),
                   "null");
    run_checked(self);
  });
}

TEST_F(BadArguments, AnOperatorServesOneCommunicatorAndOneTypeUntilItIsDestroyed) {
  run_joined(1, [](TestRank& self) {
    ncclComm_t comm = self.comm();
    ncclComm_t other = self.duplicate();
    std::byte* data = self.upload(Bytes(8)).data;
    constexpr ncclScalarResidence_t kNow = ncclScalarHostImmediate;
    float factor = 2;
    ncclRedOp_t op = ncclSum;
    EXPECT_REFUSED(ncclRedOpCreatePreMulSum(nullptr, &factor, ncclFloat, kNow, comm), "null");
    EXPECT_REFUSED(ncclRedOpCreatePreMulSum(&op, nullptr, ncclFloat, kNow, comm), "null");
    EXPECT_REFUSED(ncclRedOpCreatePreMulSum(&op, &factor, ncclNumTypes, kNow, comm), "Type");
    ASSERT_OK(ncclRedOpCreatePreMulSum(&op, &factor, ncclFloat, kNow, comm));
    EXPECT_REFUSED(ncclAllReduce(data, data, 1, ncclInt32, op, comm, self.stream()), "float32");
    EXPECT_REFUSED(ncclAllReduce(data, data, 1, ncclFloat, op, other, self.stream()), "operator");
    EXPECT_REFUSED(ncclRedOpDestroy(op, other), "operator");
    EXPECT_REFUSED(ncclRedOpDestroy(ncclSum, comm), "operator");
    EXPECT_OK(ncclRedOpDestroy(op, comm));
    EXPECT_REFUSED(ncclRedOpDestroy(op, comm), "operator");
    EXPECT_REFUSED(ncclAllReduce(data, data, 1, ncclFloat, op, comm, self.stream()), "operator");
  });
}

TEST_F(BadArguments, AStartIsRefusedAtOnce) {
  ncclUniqueId id = new_id();
  ncclComm_t comm = nullptr;
  EXPECT_REFUSED(ncclGetVersion(nullptr), "null");
  EXPECT_REFUSED(ncclGetUniqueId(nullptr), "null");
  EXPECT_REFUSED(ncclCommInitRank(nullptr, 1, id, 0), "null");
  EXPECT_REFUSED(ncclCommInitRank(&comm, 0, id, 0), "the number of ranks is 0");
  EXPECT_REFUSED(ncclCommInitRank(&comm, 2, id, -1), "the rank is -1");
  EXPECT_REFUSED(ncclCommInitAll(nullptr, 1, nullptr), "null");
  EXPECT_REFUSED(ncclCommInitAll(&comm, -1, nullptr), "the number of ranks is -1");
  EXPECT_REFUSED(ncclCommInitRankScalable(&comm, 1, 0, 0, &id, nullptr), "0 IDs");
  EXPECT_REFUSED(ncclCommInitRankScalable(&comm, 1, 0, 1, nullptr, nullptr), "null");
  ncclConfig_t config{};
  EXPECT_REFUSED(ncclCommInitRankConfig(&comm, 1, id, 0, &config), "NCCL_CONFIG_INITIALIZER");
  config = non_blocking();
  config.blocking = 2;
  EXPECT_REFUSED(ncclCommInitRankConfig(&comm, 1, id, 0, &config), "blocking is 2");
  EXPECT_EQ(comm, nullptr);
  EXPECT_OK(ncclCommInitRank(&comm, 1, id, 0));
  EXPECT_OK(ncclCommDestroy(comm));
}

TEST_F(BadArguments, ARefusedSplitShrinkOrGrowLeavesTheParentUsable) {
  run_joined(2, [](TestRank& self) {
    ncclComm_t comm = self.comm();
    ncclComm_t made = nullptr;
    int own = self.rank();
    int beyond = 2;
    EXPECT_REFUSED(ncclCommSplit(comm, 0, 0, nullptr, nullptr), "null");
    EXPECT_REFUSED(ncclCommShrink(comm, &own, 1, &made, nullptr, 0), "is excluded");
    EXPECT_REFUSED(ncclCommShrink(comm, &beyond, 1, &made, nullptr, 0), "rank is 2");
    EXPECT_REFUSED(ncclCommShrink(comm, nullptr, 1, &made, nullptr, 0), "null");
    EXPECT_REFUSED(ncclCommShrink(comm, &own, -1, &made, nullptr, 0), "-1");
    EXPECT_REFUSED(ncclCommShrink(comm, nullptr, 0, &made, nullptr, 2), "flags");
    EXPECT_REFUSED(ncclCommGrow(comm, 2, nullptr, -1, &made, nullptr), "cannot grow");
    EXPECT_REFUSED(ncclCommGrow(comm, 3, nullptr, 2, &made, nullptr), "keeps its rank");
    EXPECT_REFUSED(ncclCommGrow(nullptr, 3, nullptr, 2, &made, nullptr), "null");
    EXPECT_REFUSED(ncclCommRevoke(comm, 1), "flags");
    EXPECT_REFUSED(ncclCommCount(comm, nullptr), "null");
    EXPECT_REFUSED(ncclCommGetAsyncError(comm, nullptr), "null");
    EXPECT_EQ(made, nullptr);
    run_checked(self);
  });
}

void expect_no_handle(ncclComm_t comm, const char* words) {
  int number = 0;
  ncclResult_t error = ncclSuccess;
  ncclUniqueId id;
  void* handle = nullptr;
  EXPECT_REFUSED(ncclCommCount(comm, &number), words);
  EXPECT_REFUSED(ncclCommUserRank(comm, &number), words);
  EXPECT_REFUSED(ncclCommCuDevice(comm, &number), words);
  EXPECT_REFUSED(ncclCommGetAsyncError(comm, &error), words);
  EXPECT_REFUSED(ncclCommGetUniqueId(comm, &id), words);
  EXPECT_REFUSED(ncclCommRevoke(comm, 0), words);
  EXPECT_REFUSED(ncclCommRegister(comm, &number, 1, &handle), words);
  EXPECT_REFUSED(ncclBcast(&number, 1, ncclInt32, 0, comm, nullptr), words);
  EXPECT_REFUSED(ncclSend(&number, 1, ncclInt32, 0, comm, nullptr), words);
  auto* made = reinterpret_cast<ncclComm_t>(&number);
  EXPECT_REFUSED(ncclCommSplit(comm, 0, 0, &made, nullptr), words);
  EXPECT_EQ(made, nullptr);
  made = reinterpret_cast<ncclComm_t>(&number);
  EXPECT_REFUSED(ncclCommShrink(comm, nullptr, 0, &made, nullptr, 0), words);
  EXPECT_EQ(made, nullptr);
}

TEST_F(BadArguments, AHandleThatHasEndedOrIsForeignIsAnError) {
  int foreign = 0;
  std::array<ncclComm_t, 3> comms{nullptr, nullptr, reinterpret_cast<ncclComm_t>(&foreign)};
  ASSERT_OK(ncclCommInitAll(comms.data(), 1, nullptr));
  EXPECT_OK(ncclCommDestroy(comms[0]));
  ASSERT_OK(ncclCommInitAll(&comms[1], 1, nullptr));
  EXPECT_OK(ncclCommAbort(comms[1]));
  const std::deque<TestRank> later = all_ranks(1);
  for (ncclComm_t comm : comms) {
    expect_no_handle(comm, "destroyed");
    EXPECT_REFUSED(ncclCommFinalize(comm), "destroyed");
    EXPECT_REFUSED(ncclCommDestroy(comm), "destroyed");
    EXPECT_REFUSED(ncclCommAbort(comm), "destroyed");
  }
}

TEST_F(BadArguments, ANullHandleCanOnlyBeEnded) {
  expect_no_handle(nullptr, "the communicator is null");
  EXPECT_OK(ncclCommFinalize(nullptr));
  EXPECT_OK(ncclCommDestroy(nullptr));
  EXPECT_OK(ncclCommAbort(nullptr));
}

TEST_F(ErrorTexts, EachResultHasItsOwnWords) {
  std::set<std::string> texts;
  for (int result = 0; result <= ncclNumResults; ++result)
    texts.insert(ncclGetErrorString(static_cast<ncclResult_t>(result)));
  EXPECT_EQ(texts.size(), ncclNumResults + 1);
}

TEST_F(ErrorTexts, TheLastErrorIsTheThreadsOwnOrElseThatOfTheProcess) {
  EXPECT_REFUSED(ncclGetVersion(nullptr), "ncclGetVersion");
  std::jthread([] {
    EXPECT_ERROR(ncclSuccess, ncclSuccess, "ncclGetVersion");
    EXPECT_REFUSED(ncclGetUniqueId(nullptr), "ncclGetUniqueId");
  }).join();
  EXPECT_ERROR(ncclSuccess, ncclSuccess, "ncclGetVersion");
}

}  // namespace
}  // namespace gloo_rocm
