// Calls on memory that a pending call is using.
#include <gmock/gmock.h>

#include <latch>

#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

class PendingMemory : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(PendingMemory);

auto overlaps(const std::string& pending) {
  return throws_saying<InvalidArgument>("overlaps one that a pending " + pending);
}

TEST_P(PendingMemory, OfACollectiveIsRefusedToCallsThatAreNotOrderedAfterIt) {
  std::latch tried(1);
  run_ranks(2, options(), [&tried](Communicator& comm) {
    Communicator alone = comm.split(comm.rank());
    std::vector<int> memory(12, 1);
    const std::span input = std::span(memory).first(4);
    const std::span output = std::span(memory).subspan(4, 4);
    if (comm.rank() == 1) tried.wait();
    const Work first = comm.async().allreduce(input, output);
    if (comm.rank() == 0) {
      EXPECT_THAT_CALL([&] { comm.send(output.last(1), 1); }, overlaps("collective writes"));
      EXPECT_THAT_CALL([&] { comm.async().recv(input.last(1), 1); }, overlaps("collective reads"));
      EXPECT_THAT_CALL([&] { comm.allreduce(output, ReduceOp::sum, {.tag = 1}); },
                       overlaps("collective writes"));
      EXPECT_THAT_CALL([&] { alone.allreduce(std::span(memory).last(5)); },
                       overlaps("collective of another communicator writes"));
      alone.allreduce(input, std::span(memory).last(4));
      alone.broadcast(input, 0);
      tried.count_down();
    }
    comm.allreduce(output);
    EXPECT_THAT(output, testing::Each(4));
    first.wait();
    alone.allreduce(std::span(memory));
  });
}

TEST_P(PendingMemory, OfAReceiveCannotBeSentOrReduced) {
  run_ranks(1, options(), [](Communicator& comm) {
    int value = 0;
    const Work receiving = comm.async().recv({&value, 1}, 0);
    EXPECT_THAT_CALL([&] { comm.send({&value, 1}, 0, 1); }, overlaps("recv writes"));
    EXPECT_THAT_CALL([&] { comm.allreduce({&value, 1}); }, overlaps("recv writes"));
    const int sent = 7;
    comm.send({&sent, 1}, 0);
    receiving.wait();
    EXPECT_EQ(value, 7);
  });
}

TEST_P(PendingMemory, OfASendIsOverwrittenByAReceiveOnlyOnceItHasLeft) {
  for (const std::size_t count : {1, 3'000'000}) {
    run_ranks(3, options(), [count](Communicator& comm) {
      std::vector<int> data(count, comm.rank());
      const Work sending = comm.async().send(std::span(data), (comm.rank() + 1) % 3);
      comm.recv(std::span(data), (comm.rank() + 2) % 3);
      sending.wait();
      EXPECT_TRUE(data == std::vector(count, (comm.rank() + 2) % 3));
    });
  }
}

}  // namespace
}  // namespace gloo_rocm
