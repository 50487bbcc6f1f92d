// One rank of a job with several ranks on each of several hosts. network_test.py starts them all,
// on hosts that have nothing but this job's traffic on their eth0.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <set>

#include "support/text.h"
#include "tests/gloo_rocm/hip/gpu_memory.h"

namespace gloo_rocm {
namespace {

Communicator& job() {
  static Communicator comm = Communicator::from_environment();
  return comm;
}

constexpr std::array kReducing{Collective::allreduce, Collective::reduce,
                               Collective::reduce_scatter};

TEST(Layout, EveryAlgorithmWorksOverBothKindsOfLink) {
  run_scenarios_across_hosts(every_algorithm(job().size(), {0, 1, 1031}, {kOddRanks}), job());
}

TEST(Layout, CallsGoHostByHostAtEverySizeAndFromEveryRoot) {
  std::vector<Scenario> scenarios;
  for (const std::size_t count : {7, 20'011, 1'200'001}) {
    const auto add = [&](Collective collective, Form form, ReduceOp op = ReduceOp::sum) {
      const int roots = has_root(collective) ? job().size() : 1;
      for (int root = 0; root < roots; ++root) {
        scenarios.push_back({.collective = collective,
                             .form = form,
                             .op = op,
                             .count = has_shares(collective) ? count / 3 : count,
                             .root = root,
                             .in_place = scenarios.size() % 2 == 0 ? kOddRanks : ~kOddRanks,
                             .asynchronous = 0b100,
                             .separate = 0b11,
                             .shift = scenarios.size() % 3});
      }
    };
    for (const ReduceOp op : {ReduceOp::sum, ReduceOp::average, ReduceOp::scaled_sum}) {
      for (const Collective collective : kReducing) add(collective, Form::plain, op);
      add(Collective::reduce_scatter, Form::uneven, op);
    }
    add(Collective::allreduce, Form::replicas, ReduceOp::scaled_sum);
    add(Collective::allgather, Form::plain);
    add(Collective::allgather, Form::uneven);
    add(Collective::broadcast, Form::plain);
  }
  run_scenarios_across_hosts(scenarios, job(), Algorithm::hierarchical);
}

// On the fake runtime.
TEST(Layout, DeviceBuffersGoHostByHostToo) {
  std::vector<Scenario> scenarios;
  for (const std::size_t count : {7, 200'011}) {
    for (const Collective collective : kReducing) {
      for (const ReduceOp op : {ReduceOp::sum, ReduceOp::average})
        scenarios.push_back({.collective = collective, .op = op, .count = count, .root = 1});
    }
    scenarios.push_back({.collective = Collective::broadcast, .count = count, .root = 1});
    for (const Collective collective : {Collective::allgather, Collective::reduce_scatter})
      scenarios.push_back({.collective = collective, .form = Form::uneven, .count = count});
  }
  Communicator part = job().split(0);
  run_scenarios_across_hosts(scenarios, part, Algorithm::hierarchical, GpuMemory::upload);
}

TEST(Layout, EveryTypeAndOperatorIsReduced) {
  std::vector<Scenario> scenarios;
  for (const Collective collective : kReducing) {
    const Scenario model{.collective = collective, .count = 301, .root = job().size() - 1};
    for (const auto& list : {every_reduction(model), every_custom_reduction(model)})
      scenarios.insert(scenarios.end(), list.begin(), list.end());
  }
  run_scenarios_across_hosts(scenarios, job());
}

TEST(Layout, AnAverageOfLargeHalvesIsFinite) {
  for (const std::size_t count : {3, 100'000}) {
    std::vector data(count, Float16(49152.0F));
    job().allreduce(std::span(data), ReduceOp::average);
    EXPECT_EQ(job().last_algorithm(), Algorithm::hierarchical);
    EXPECT_EQ(std::ranges::count_if(data, [](float value) { return value == 49152; }), count);
  }
}

// A host's share of the average is no multiple of the least number of the type.
TEST(Layout, AnAverageOfSmallEightBitFloatsIsNotLost) {
  constexpr float kLeast = 0x1p-9F;
  for (const std::size_t count : {3, 100'000}) {
    std::vector data(count, Float8E4M3(4 * kLeast));
    job().allreduce(std::span(data), ReduceOp::average);
    EXPECT_EQ(std::ranges::count_if(data, [](float value) { return value == 4 * kLeast; }), count);
  }
}

// All amounts are in buffers: one is what an allreduce takes, or all shares together.
class HostTraffic : public testing::Test {
 protected:
  static constexpr std::size_t kBytes = 2520 << 12;  // Many numbers of shares divide it.
  static constexpr double kOverhead = 0.1;           // Headers, answers and segments sent twice.

  struct Amounts {
    double sent;  // Both count the traffic of this rank's host.
    double received;
    double in_all;
  };
  using Run = std::function<void(const CallOptions&)>;

  void SetUp() override {
    using Name = std::array<char, 64>;
    std::vector<Name> names(size);
    Name& own = names[rank];
    ASSERT_EQ(::gethostname(own.data(), own.size()), 0);
    comm.allgather(std::span(own), {names[0].data(), size * own.size()});
    for (int peer = 0; peer < size; ++peer) {
      if (names[peer] == own) housemates.insert(peer);
    }
    hosts = static_cast<double>(std::set(names.begin(), names.end()).size());
  }

  Amounts measure(const Run& run, Algorithm algorithm = Algorithm::automatic) const {
    const auto read = [](const char* counter) {
      double bytes = 0;
      EXPECT_TRUE(std::ifstream(concat("/sys/class/net/eth0/statistics/", counter)) >> bytes);
      return bytes / kBytes;
    };
    const double sent = read("tx_bytes");
    const double received = read("rx_bytes");
    comm.barrier();
    run({.algorithm = algorithm});
    comm.barrier();
    Amounts amounts{read("tx_bytes") - sent, read("rx_bytes") - received, 0};
    if (rank == *housemates.begin()) amounts.in_all = amounts.sent;
    comm.allreduce({&amounts.in_all, 1});
    return amounts;
  }

  // Each byte crosses `crossings` times in all, and a flat algorithm's more often.
  Amounts measure_against(Algorithm flat, double crossings, const Run& run) const {
    const Amounts amounts = measure(run);
    EXPECT_NEAR(amounts.in_all, crossings, kOverhead * hosts);
    EXPECT_GT(measure(run, flat).in_all, 1.3 * amounts.in_all);
    return amounts;
  }

  // Equal shares, and shares that grow with the rank.
  std::array<std::vector<std::size_t>, 2> cuts() const {
    std::vector<std::size_t> growing;
    for (int peer = 1; peer <= size; ++peer)
      growing.push_back(kBytes * 2 * peer / size / (size + 1));
    return {std::vector(size, kBytes / size), growing};
  }

  double owned_elsewhere(const std::vector<std::size_t>& counts) const {
    std::size_t here = 0;
    for (const int peer : housemates) here += counts[peer];
    return 1 - static_cast<double>(here) / kBytes;
  }

  Communicator& comm = job();
  const int rank = comm.rank();
  const int size = comm.size();
  std::set<int> housemates;
  double hosts = 0;
  std::vector<std::uint8_t> memory = std::vector<std::uint8_t>(2 * kBytes);
  const std::span<std::uint8_t> all = std::span(memory).first(kBytes);
  const std::span<std::uint8_t> spare = std::span(memory).last(kBytes);
};

TEST_F(HostTraffic, AnAllreduceSendsFromAHostWhatASingleRankWould) {
  const Amounts amounts = measure_against(Algorithm::direct, 2 * (hosts - 1), [&](const auto& how) {
    comm.allreduce(all, ReduceOp::sum, how);
  });
  EXPECT_NEAR(amounts.sent, 2 * (hosts - 1) / hosts, kOverhead);
}

TEST_F(HostTraffic, ABroadcastEntersEachOtherHostOnce) {
  for (const int root : {0, 1}) {
    const Amounts amounts = measure_against(
        Algorithm::direct, hosts - 1, [&](const auto& how) { comm.broadcast(all, root, how); });
    EXPECT_NEAR(amounts.received, housemates.contains(root) ? 0 : 1, kOverhead);
  }
}

TEST_F(HostTraffic, AReduceLeavesEachOtherHostOnce) {
  for (const int root : {0, 1}) {
    const Amounts amounts = measure_against(Algorithm::star, hosts - 1, [&](const auto& how) {
      comm.reduce(all, root, ReduceOp::sum, how);
    });
    EXPECT_NEAR(amounts.sent, housemates.contains(root) ? 0 : 1, kOverhead);
  }
}

TEST_F(HostTraffic, AnAllgatherBringsEachShareToEachOtherHostOnce) {
  for (const auto& counts : cuts()) {
    const auto own = spare.first(counts[rank]);
    const Amounts amounts = measure_against(Algorithm::direct, hosts - 1, [&](const auto& how) {
      counts[0] == counts[1] ? comm.allgather(own, all, how)
                             : comm.allgatherv(own, {all, counts}, how);
    });
    EXPECT_NEAR(amounts.received, owned_elsewhere(counts), kOverhead);
  }
}

TEST_F(HostTraffic, AReduceScatterMovesHalfOfWhatAnAllreduceDoes) {
  const Amounts allreduce = measure([&](const auto&) { comm.allreduce(all); });
  for (const auto& counts : cuts()) {
    const auto own = spare.first(counts[rank]);
    const Amounts amounts = measure_against(Algorithm::direct, hosts - 1, [&](const auto& how) {
      counts[0] == counts[1] ? comm.reduce_scatter(all, own, ReduceOp::sum, how)
                             : comm.reduce_scatterv({all, counts}, own, ReduceOp::sum, how);
    });
    EXPECT_NEAR(amounts.sent, owned_elsewhere(counts), kOverhead);
    EXPECT_NEAR(amounts.in_all / allreduce.in_all, 0.5, kOverhead);
  }
}

}  // namespace
}  // namespace gloo_rocm
