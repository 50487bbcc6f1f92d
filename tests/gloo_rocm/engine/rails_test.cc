// Large calls that run on several threads, each with links of its own.

#include <atomic>
#include <barrier>
#include <latch>
#include <mutex>
#include <set>

#include "gloo_rocm/core/rank_map.h"
#include "tests/fixtures/eventually.h"
#include "tests/fixtures/killable_group.h"
#include "tests/fixtures/process.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/scenario.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kIntsForFourRails = 1 << 20;

class Rails : public PerTransport {
 protected:
  static Options with_rails(int rails) {
    Options settings = options();
    settings.rails = rails;
    return settings;
  }

  static void check_sum(Communicator& comm, std::size_t count = kIntsForFourRails) {
    std::vector<int> data(count, comm.rank() + 1);
    comm.allreduce(std::span(data));
    EXPECT_TRUE(data == std::vector(count, comm.size() * (comm.size() + 1) / 2));
  }
};
GLOO_ROCM_FOR_EACH_TRANSPORT(Rails);

class RailValues : public Rails {};
GLOO_ROCM_FOR_EACH_FRAMING(RailValues);

TEST_P(RailValues, EveryAlgorithmDealsOutManySlices) {
  const std::size_t count = GetParam() == Transport::shm ? 530'001 : 400'001;
  run_scenarios(every_algorithm(3, {count}, {kOddRanks}), 3, with_rails(3));
}

TEST_P(RailValues, UnorderedAlgorithmsRoundAsOnOneRail) {
  constexpr std::size_t kCount = 1'100'003;
  for (const Algorithm algorithm : {Algorithm::ring, Algorithm::halving_doubling}) {
    std::set<reference::Bytes> results;
    for (const int rails : {1, 6}) {
      run_ranks(3, with_rails(rails), [&](Communicator& comm) {
        auto data = reference::random_elements(DataType::bfloat16, kCount, comm.rank());
        comm.allreduce({data.data(), kCount, DataType::bfloat16}, ReduceOp::sum,
                       {.algorithm = algorithm});
        if (comm.rank() == 0) results.insert(data);
      });
    }
    EXPECT_EQ(results.size(), 1) << to_string(algorithm);
  }
}

// The event loop stands in for the first rail's thread. Each of two ranks has an endpoint per rail.
int threads_per_rail(Transport transport) {
  return transport == Transport::fabric ? 3 : 1;
}

TEST_P(Rails, ThreadsStartWithTheFirstLargeCallAndServeAllCommunicators) {
  std::vector<int> threads;
  std::barrier counted(2, [&threads]() noexcept { threads.push_back(library_threads()); });
  run_ranks(2, with_rails(4), [&](Communicator& world) {
    check_sum(world, 200'000);
    counted.arrive_and_wait();
    check_sum(world);
    counted.arrive_and_wait();
    Communicator part = world.split(0);
    check_sum(part);
    counted.arrive_and_wait();
  });
  const int per_rail = threads_per_rail(GetParam());
  EXPECT_THAT(threads, testing::ElementsAre(per_rail, 4 * per_rail, 4 * per_rail));
  EXPECT_TRUE(eventually([] { return library_threads() == 0; }));
  EXPECT_EQ(shared_segments(), 0);
}

TEST_P(Rails, ServeTaggedCallsToo) {
  run_ranks(2, with_rails(4), [](Communicator& comm) {
    std::vector data(2, std::vector<int>(kIntsForFourRails, 1));
    const Work tagged = comm.async().allreduce(std::span(data[0]), ReduceOp::sum, {.tag = 1});
    tagged.wait();
    EXPECT_EQ(library_threads(),
              4 * threads_per_rail(GetParam()) + 1);  // With the progress thread.
    const Work beside = comm.async().allreduce(std::span(data[0]), ReduceOp::sum, {.tag = 1});
    comm.allreduce(std::span(data[1]));
    beside.wait();
    EXPECT_TRUE(data[0] == std::vector(kIntsForFourRails, 4));
    EXPECT_TRUE(data[1] == std::vector(kIntsForFourRails, 2));
  });
}

// Each rank has the rails' threads wait for a call that the other has not reached.
TEST_P(Rails, CommunicatorsDoNotHoldEachOtherUp) {
  run_ranks(2, with_rails(4), [](Communicator& world) {
    std::array comms{world.split(0), world.split(0)};
    std::vector data(2, std::vector<int>(kIntsForFourRails, 1));
    const int first = world.rank();
    const Work early = comms[first].async().allreduce(std::span(data[first]));
    comms[1 - first].allreduce(std::span(data[1 - first]));
    early.wait();
    EXPECT_TRUE(data == std::vector(2, std::vector<int>(kIntsForFourRails, 2)));
  });
}

// It asks for the links of its next call while the others are at work on this one.
TEST_P(Rails, ARootMayRunAhead) {
  run_ranks(4, with_rails(2), [](Communicator& comm) {
    for (int root = 0; root < comm.size(); ++root) {
      std::vector<int> data(kIntsForFourRails / 2, comm.rank());
      comm.broadcast(std::span(data), root, {.algorithm = Algorithm::tree});
      EXPECT_TRUE(data == std::vector(data.size(), root));
    }
  });
}

TEST_P(Rails, AUsersFunctionStaysOnOneThread) {
  run_ranks(2, with_rails(4), [](Communicator& comm) {
    const std::thread::id caller = std::this_thread::get_id();
    std::atomic<bool> has_strayed = false;
    std::vector<int> data(kIntsForFourRails, 1);
    comm.allreduce(std::span(data), Reduction::custom<int>([&](int a, int b) {
                     if (std::this_thread::get_id() != caller) has_strayed = true;
                     return a + b;
                   }));
    EXPECT_FALSE(has_strayed);
    EXPECT_EQ(data.back(), 2);
  });
}

TEST_P(Rails, ADeathAmidCallsIsNamedAndTheRestGoOn) {
  KillableGroup group(3, {1}, with_rails(4), [](Communicator& comm) {
    while (true) check_sum(comm);
  });
  group.run([&](Communicator& comm) {
    check_sum(comm);
    const auto go_on = [&] {
      std::vector<int> data(kIntsForFourRails);
      const Work work = comm.async().allreduce(std::span(data));
      if (comm.rank() == 0) group.kill(1);
      work.wait();
      while (true) check_sum(comm);
    };
    EXPECT_THAT_CALL(go_on, blames_rank(1, group.name(1)));
    Communicator rest = comm.shrink();
    check_sum(rest);
  });
}

TEST_P(Rails, ALateRankIsNamed) {
  std::latch has_failed(1);
  run_ranks(2, with_rails(4), [&](Communicator& comm) {
    check_sum(comm);
    if (comm.rank() == 1) return has_failed.wait();
    std::vector<int> data(kIntsForFourRails);
    EXPECT_THAT_CALL([&] { comm.allreduce(std::span(data), ReduceOp::sum, {.timeout = 300ms}); },
                     finds_late({1}, "has not entered it"));
    has_failed.count_down();
  });
}

TEST_P(Rails, RanksThatDisagreeAreToldOnAnyNumberOfThem) {
  for (const std::size_t other_count : {std::size_t{1}, kIntsForFourRails + 1}) {
    run_ranks(2, with_rails(4), [&](Communicator& comm) {
      EXPECT_THAT_CALL([&] { check_sum(comm, comm.rank() == 0 ? kIntsForFourRails : other_count); },
                       throws_saying<MismatchError>(concat("int32 x ", kIntsForFourRails, ","),
                                                    concat("int32 x ", other_count, ",")));
    });
  }
}

// The sanitizers see a thread that still has the buffer once it is freed.
TEST_P(Rails, AnAbortTakesTheBufferFromAllThreads) {
  run_ranks(2, with_rails(4), [](Communicator& comm) {
    check_sum(comm);
    std::vector<int> data(kIntsForFourRails);
    std::vector<Work> works;
    while (works.size() < 1000) works.push_back(comm.async().allreduce(std::span(data)));
    if (comm.rank() == 0) comm.abort();
    EXPECT_THAT_CALL([&] { works.back().wait(); }, throws_saying<Error>("abort"));
    std::ranges::fill(data, 7);
    std::this_thread::sleep_for(10ms);
    EXPECT_TRUE(data == std::vector(data.size(), 7));
  });
}

struct RankResources {
  const char* host;
  std::uint8_t cores;
  std::uint8_t interfaces = 0;
  std::uint8_t spare_descriptors = UINT8_MAX;
};

int rails_of(const std::vector<RankResources>& ranks, int setting = 0) {
  PeerTable table;
  for (const auto& [host, cores, interfaces, spare_descriptors] : ranks) {
    PeerInfo& peer = table.peers.emplace_back();
    peer.host_identity = host;
    peer.cores = cores;
    peer.interfaces = interfaces;
    peer.spare_descriptors = spare_descriptors;
  }
  return RankMap(table, 0).topology(setting).rails;
}

TEST(NumberOfRails, IsThatOfTheFewestFreeCoresUnlessItIsSet) {
  EXPECT_EQ(rails_of({{"a", 64}, {"b", 64}}), 6);
  EXPECT_EQ(rails_of({{"a", 64}, {"b", 3}}), 3);
  EXPECT_EQ(rails_of({{"a", 64}, {"b", 0}}), 1);
  EXPECT_EQ(rails_of({{"a", 64}, {"b", 0}}, 2), 2);
  EXPECT_EQ(rails_of({{"a", 64}}, 2), 1);
}

TEST(NumberOfRails, IsWhatTheLowestLimitOnDescriptorsAffords) {
  EXPECT_EQ(rails_of({{"a", 64}, {"b", 64, 0, 2}}), 3);
  EXPECT_EQ(rails_of(std::vector<RankResources>(16, {"a", 6, 0, 32})), 3);
  EXPECT_EQ(rails_of(std::vector<RankResources>(256, {"a", 6, 0, 2})), 1);
  EXPECT_EQ(rails_of(std::vector<RankResources>(256, {"a", 6})), 6);
  EXPECT_EQ(rails_of(std::vector<RankResources>(16, {"a", 6, 0, 0}), 4), 4);
}

TEST(NumberOfRails, IsAMultipleOfTheInterfacesBetweenHosts) {
  EXPECT_EQ(rails_of({{"a", 0, 2}, {"b", 1, 2}}), 2);
  EXPECT_EQ(rails_of({{"a", 3, 2}, {"b", 3, 4}}), 2);
  EXPECT_EQ(rails_of({{"a", 8, 2}, {"b", 8, 2}}), 6);
  EXPECT_EQ(rails_of({{"a", 8, 4}, {"b", 8, 4}}), 4);
  EXPECT_EQ(rails_of({{"a", 1, 2}, {"b", 1, 0}}), 1);
  EXPECT_EQ(rails_of({{"a", 1, 2}, {"a", 1, 2}}), 1);
}

}  // namespace
}  // namespace gloo_rocm
