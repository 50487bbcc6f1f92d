// Allocation and registration.

#include "tests/rccl/test_rank.h"

namespace gloo_rocm {
namespace {

using Allocation = RcclTest;

TEST_F(Allocation, CallsWorkOnAllocatedMemoryThatIsRegistered) {
  run_joined(2, [](TestRank& self) {
    void* memory = nullptr;
    ASSERT_OK(ncclMemAlloc(&memory, 4000));
    void* handle = nullptr;
    ncclWindow_t window = nullptr;
    void* found = nullptr;
    EXPECT_OK(ncclCommRegister(self.comm(), memory, 4000, &handle));
    EXPECT_OK(ncclCommWindowRegister(self.comm(), memory, 4000, &window, NCCL_WIN_COLL_SYMMETRIC));
    EXPECT_OK(ncclWinGetUserPtr(self.comm(), window, &found));
    EXPECT_EQ(found, memory);
    self.meet();

    // The call is refused unless the allocation is of the same kind as the rank's other memory.
    const Array input = self.upload(pattern(4000, self.rank()));
    Array output = self.upload(Bytes(4000));
    output.data = static_cast<std::byte*>(memory);
    EXPECT_OK(ncclBroadcast(input.data, memory, 1000, ncclInt32, 1, self.comm(), self.stream()));
    EXPECT_TRUE(output.read() == pattern(4000, 1));

    self.settle();
    EXPECT_OK(ncclCommWindowDeregister(self.comm(), window));
    EXPECT_OK(ncclCommDeregister(self.comm(), handle));
    EXPECT_OK(ncclMemFree(memory));
  });
}

TEST_F(Allocation, NothingIsNullAndOnlyAllocatedMemoryCanBeFreed) {
  int stale = 0;
  void* memory = &stale;
  EXPECT_OK(ncclMemAlloc(&memory, 0));
  EXPECT_EQ(memory, nullptr);
  EXPECT_OK(ncclMemFree(nullptr));
  EXPECT_ERROR(ncclMemAlloc(nullptr, 1), ncclInvalidArgument, "null");
  ASSERT_OK(ncclMemAlloc(&memory, 100));
  EXPECT_ERROR(ncclMemFree(static_cast<char*>(memory) + 1), ncclInvalidArgument, "ncclMemAlloc");
  EXPECT_OK(ncclMemFree(memory));
  EXPECT_ERROR(ncclMemFree(memory), ncclInvalidArgument, "freed already");
}

TEST_F(Allocation, ARegistrationBelongsToOneCommunicatorAndEndsOnce) {
  run_joined(1, [](TestRank& self) {
    ncclComm_t other = self.duplicate();
    const Array data = self.upload(Bytes(100));
    void* handle = nullptr;
    EXPECT_ERROR(ncclCommRegister(self.comm(), nullptr, 1, &handle), ncclInvalidArgument, "null");
    EXPECT_ERROR(ncclCommRegister(self.comm(), data.data, 1, nullptr), ncclInvalidArgument, "null");
    ASSERT_OK(ncclCommRegister(self.comm(), data.data, data.size, &handle));
    EXPECT_ERROR(ncclCommDeregister(other, handle), ncclInvalidArgument, "registered");
    EXPECT_OK(ncclCommDeregister(self.comm(), handle));
    EXPECT_ERROR(ncclCommDeregister(self.comm(), handle), ncclInvalidArgument, "registered");
    EXPECT_OK(ncclCommDeregister(self.comm(), nullptr));
    EXPECT_OK(ncclCommRegister(other, data.data, data.size, &handle));
  });
}

}  // namespace
}  // namespace gloo_rocm
