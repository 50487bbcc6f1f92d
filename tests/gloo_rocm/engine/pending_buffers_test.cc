// Calls on memory that a pending call is using.
#include <gmock/gmock.h>

#include <algorithm>
#include <latch>
#include <list>
#include <random>

#include "gloo_rocm/core/operation.h"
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

// Released memory stays in the registry for a while, and must neither refuse a call nor hide one.
TEST(PendingBuffers, RefusesExactlyTheSendsOfWhatAReceiveStillWrites) {
  std::vector<std::byte> memory(20'000);
  std::mt19937 random(1);
  PendingBuffers registry;
  std::list<P2pCall> pending;
  const auto is_used = [&](Extent extent, bool by_send) {
    return std::ranges::any_of(pending, [&](const P2pCall& call) {
      return call.is_send == by_send && call.extent.data < extent.data + extent.bytes &&
             extent.data < call.extent.data + call.extent.bytes;
    });
  };
  int refusals = 0;
  for (int step = 0; step < 20'000; ++step) {
    P2pCall call;
    call.is_send = random() % 2 == 0;
    call.extent = {&memory[random() % 1000 * 16], std::size_t{1} << random() % 7};
    ASSERT_EQ(registry.is_being_sent(&registry, call.extent), is_used(call.extent, true));
    if (call.is_send && is_used(call.extent, false)) {
      ASSERT_THROW(registry.claim(&registry, {}, call), InvalidArgument);
      ++refusals;
    } else {
      call.claim = registry.claim(&registry, {}, call);
      pending.push_back(std::move(call));
    }
    if (step % 500 == 0) pending.remove_if([&](const P2pCall&) { return random() % 20 != 0; });
  }
  EXPECT_GT(refusals, 100);
  pending.clear();
  EXPECT_TRUE(registry.is_empty());
}

}  // namespace
}  // namespace gloo_rocm
