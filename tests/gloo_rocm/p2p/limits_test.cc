// How the cost of pending calls grows, and what happens at the limits on unexpected messages.

#include <sched.h>

#include <algorithm>
#include <barrier>
#include <ctime>
#include <fstream>
#include <numeric>
#include <random>
#include <sstream>

#include "gloo_rocm/p2p/channel.h"
#include "tests/fixtures/child_process.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/p2p/letters.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

enum class TagOrder : std::uint8_t { ascending, descending, shuffled };

std::vector<std::uint64_t> tags_in(TagOrder order, std::size_t count) {
  std::vector<std::uint64_t> tags(count);
  std::iota(tags.begin(), tags.end(), 1);
  if (order == TagOrder::descending) std::ranges::reverse(tags);
  if (order == TagOrder::shuffled) std::ranges::shuffle(tags, std::mt19937_64(count));
  return tags;
}

// Ten times the calls may take fifteen times the CPU time. The ranks share a core, so that they do
// not spin. Other processes can only add to a time, so the larger case gets several attempts.
void expect_linear(const std::function<void(Communicator&, std::size_t)>& body, double most = 15) {
  const auto seconds_for = [&](std::size_t count) {
    const std::clock_t start = std::clock();
    run_ranks(2, {}, [&](Communicator& comm) { body(comm, count); });
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  };
  ChildProcess measurement([&] {
    cpu_set_t core{};
    CPU_SET(::sched_getcpu(), &core);
    ASSERT_EQ(::sched_setaffinity(0, sizeof core, &core), 0);
    double ratio = 0;
    for (int attempt = 0; attempt < 6; ++attempt) {
      double few = 0;
      for (int repeat = 0; repeat < 5; ++repeat) few += seconds_for(10'000) / 5;
      if (ratio = seconds_for(100'000) / few; ratio <= most) break;
    }
    EXPECT_LE(ratio, most);
  });
  EXPECT_TRUE(measurement.succeeds());
}

class Growth : public testing::TestWithParam<TagOrder> {};
INSTANTIATE_TEST_SUITE_P(, Growth,
                         testing::Values(TagOrder::ascending, TagOrder::descending,
                                         TagOrder::shuffled));

// Rank 0 sends each tag as its value, in ascending order.
void exchange_tags(Communicator& comm, TagOrder order, std::size_t count, bool receives_first) {
  const bool is_sender = comm.rank() == 0;
  const std::vector<std::uint64_t> tags = tags_in(is_sender ? TagOrder::ascending : order, count);
  std::vector<std::uint64_t> received(count);
  std::vector<Work> works;
  if (is_sender == receives_first) comm.barrier();
  for (std::size_t i = 0; i < count; ++i) {
    if (is_sender) {
      works.push_back(comm.async().send({&tags[i], 1}, 1, tags[i]));
    } else {
      works.push_back(comm.async().recv({&received[i], 1}, i % 2 == 0 ? 0 : kAnyRank, tags[i]));
    }
  }
  if (is_sender != receives_first) comm.barrier();
  for (const Work& work : works) work.wait();
  EXPECT_TRUE(is_sender || received == tags);
}

TEST_P(Growth, OfPendingReceivesIsLinear) {
  expect_linear([](Communicator& comm, std::size_t count) {
    exchange_tags(comm, GetParam(), count, /*receives_first=*/true);
  });
}

TEST_P(Growth, OfPendingSendsIsLinear) {
  expect_linear([](Communicator& comm, std::size_t count) {
    exchange_tags(comm, GetParam(), count, /*receives_first=*/false);
  });
}

// All calls read one input. In a shuffled order the larger case misses the cache in PendingBuffers,
// so its ratio is about 14, and depends on the processor.
TEST_P(Growth, OfPendingTaggedCollectivesIsLinear) {
  const auto body = [](Communicator& comm, std::size_t count) {
    const int one = 1;
    std::vector<int> sums(count);
    std::vector<Work> works;
    for (const std::uint64_t tag :
         tags_in(comm.rank() == 0 ? TagOrder::ascending : GetParam(), count))
      works.push_back(comm.async().allreduce({&one, 1}, {&sums[tag - 1], 1}, {}, {.tag = tag}));
    for (const Work& work : works) work.wait();
    EXPECT_TRUE(sums == std::vector(count, 2));
  };
  expect_linear(body, GetParam() == TagOrder::shuffled ? 20 : 15);
}

std::size_t bytes_of_shared_segments() {
  std::map<std::string, std::size_t> by_inode;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:gloo_rocm") == line.npos) continue;
    std::istringstream fields(line);
    std::size_t start = 0;
    std::size_t end = 0;
    std::string word;
    (fields >> std::hex >> start).ignore() >> end >> word >> word >> word >> word;
    by_inode[word] = end - start;
  }
  return std::accumulate(by_inode.begin(), by_inode.end(), std::size_t{0},
                         [](std::size_t sum, const auto& entry) { return sum + entry.second; });
}

TEST(SharedMemory, ForMessagesToAllRanksOfAHostIsBoundedForEachRank) {
  constexpr int kSize = 16;
  constexpr std::size_t kBytes = 600'000;
  run_ranks(kSize, {.transport = Transport::shm}, [](Communicator& comm) {
    const Bytes mine = letter(kBytes, comm.rank());
    for (int distance = 1; distance < kSize; ++distance) {
      const int from = (comm.rank() + kSize - distance) % kSize;
      const Work send = comm.async().send(std::span(mine), (comm.rank() + distance) % kSize);
      expect_letter(comm, from, 0, kBytes, from);
      send.wait();
    }
    comm.barrier();
    // That is 4 MiB for messages, 1 MiB for collectives, and the cells.
    if (comm.rank() == 0) {
      EXPECT_LT(bytes_of_shared_segments() / kSize, 6 << 20);
    }
    comm.barrier();
  });
}

class Limits : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Limits);

// Ranks 3 to 5 form a ring, and each first uses up its room for a rank outside the ring.
TEST_P(Limits, OneBlockingSendPerRankNeverDeadlocks) {
  constexpr std::size_t kBytes = 9 << 20;
  constexpr std::array kReceivers{3, 4, 5, 4, 5, 3};
  std::barrier have_links(6);
  run_ranks(6, options(), [&](Communicator& comm) {
    const int rank = comm.rank();
    const Bytes mine = letter(kBytes, rank);
    for (const std::size_t size : {std::size_t{0}, kBytes, kBytes}) {
      have_links.arrive_and_wait();
      if (rank >= 3) std::this_thread::sleep_for(50ms);
      comm.send({mine.data(), size, DataType::uint8}, kReceivers[rank]);
      for (int from = 0; from < 6; ++from) {
        if (kReceivers[from] == rank) expect_letter(comm, from, 0, size, from);
      }
    }
  });
}

TEST(Limit, OfRoomForUnexpectedMessagesIsNamed) {
  for (const bool is_collective : {false, true}) {
    const Bytes bytes(9 << 20);
    run_ranks(2, {}, [&](Communicator& comm) {
      if (comm.rank() == 0) {
        comm.async().send(std::span(bytes), 1, 1);
        comm.send({}, 1, 2);
        EXPECT_THROW(comm.recv({}, 1), Error);
        return;
      }
      comm.recv({}, 0, 2);
      const auto wait = [&] {
        is_collective ? comm.barrier({.timeout = 100ms})
                      : void(comm.recv({}, 0, 3, {.timeout = 100ms}));
      };
      EXPECT_THAT_CALL(wait, throws_saying<TimeoutError>(
                                 "rank 1 has no room for another unexpected message", "8 MiB"));
    });
  }
}

TEST(Limit, OfUnansweredRequestsFailsTheReceiveThatItHoldsUpAndNothingElse) {
  constexpr std::size_t kCount = P2pChannel::kMostUnansweredRts + 140'000;
  run_ranks(2, {.timeout = 1h}, [](Communicator& comm) {
    if (comm.rank() == 0) {
      for (std::size_t i = 0; i < kCount; ++i) comm.async().send({}, 1);
      return comm.send({}, 1, 1);
    }
    EXPECT_THAT_CALL([&] { comm.recv({}, 0, 1); },
                     throws_saying<Error>("the limit of 262144 unanswered requests"));
    for (std::size_t i = 0; i < kCount; ++i) comm.async().recv({}, 0);
    comm.recv({}, 0, 1);
  });
}

}  // namespace
}  // namespace gloo_rocm
