// What a process pays for each further group and each further shrink, and shrinks of large groups.
#include <sys/resource.h>

#include <ctime>
#include <latch>
#include <numeric>

#include "support/text.h"
#include "tests/fixtures/process.h"
#include "tests/fixtures/processes.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

void allow_many_descriptors(int /*rank*/) {
  rlimit limit{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &limit), 0);
  limit.rlim_cur = limit.rlim_max;
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);
}

// If the 300th group costs at most twice the first, 300 cost at most 15 times as much as 30.
TEST(ManyGroups, EachCostsAboutAsMuchAsTheFirst) {
  const TemporaryDirectory directory;
  run_processes(2, {}, allow_many_descriptors, [&](Communicator& world) {
    std::vector<Communicator> groups;
    int made = 0;
    const auto add = [&](int count) {
      for (; count > 0; --count) {
        const Options options{.store = concat("file://", directory.path(), "/", made++)};
        groups.emplace_back(place(world.rank(), 2, directory, options)).barrier();
      }
    };
    const auto least_cpu_time_of_ten = [&] {
      std::clock_t least = std::numeric_limits<std::clock_t>::max();
      for (int trial = 0; trial < 8; ++trial) {
        const std::clock_t start = std::clock();
        add(10);
        groups.erase(groups.end() - 10, groups.end());
        least = std::min(least, std::clock() - start);
      }
      return least;
    };
    const std::clock_t at_first = least_cpu_time_of_ten();
    const auto descriptors = open_descriptors();
    add(300);
    EXPECT_LT(open_descriptors() - descriptors, 6 * 300);
    EXPECT_LT(least_cpu_time_of_ten(), 2 * at_first);
    world.barrier();
  });
}

TEST(ManyShrinks, TakeNoMoreMemoryThanAFew) {
  const std::array<std::function<Communicator(Communicator&)>, 3> steps{
      [](Communicator& comm) { return comm.shrink(); },
      [](Communicator& comm) { return comm.shrink_to({0, 1}); },
      [](Communicator& comm) { return comm.split(0).shrink(); }};
  for (const auto& step : steps) {
    run_processes(2, {}, [&](Communicator& comm) {
      std::size_t warm = 0;
      for (int count = 0; count < 4500; ++count) {
        if (count == 1500) warm = status_of("RssAnon:");  // All records of votes are full by then.
        comm = step(comm);
      }
      EXPECT_LT(status_of("RssAnon:"), warm + 160) << "KiB";
    });
  }
}

void expect_to_lose_only_the_last(Communicator& comm) {
  const int size = comm.size();
  const int last = size - 1;
  try {
    comm.barrier();
    if (comm.rank() == last) ::_exit(0);
    comm.barrier();
    ADD_FAILURE() << "the barrier has not failed";
  } catch (const PeerError& error) {
    EXPECT_EQ(error.rank(), last) << error.what();
  }
  comm = comm.shrink();
  int count = 1;
  comm.allreduce({&count, 1});
  EXPECT_EQ(count, last);
}

TEST(LargeShrink, Of256ProcessesKeepsEverySurvivor) {
  for (const Transport transport : {Transport::tcp, Transport::shm})
    run_processes(256, {.transport = transport}, expect_to_lose_only_the_last);
}

// No error comes first here, so each rank starts one of its own.
TEST(LargeShrink, Of256HealthyProcessesKeepsThemAll) {
  run_processes(256, {}, [](Communicator& comm) {
    comm = comm.shrink();
    std::vector<int> all(256);
    std::iota(all.begin(), all.end(), 0);
    EXPECT_EQ(comm.parent_ranks(), all);
    EXPECT_EQ(comm.shrink_to(all).size(), 256);
  });
}

TEST(BusyRank, IsNotLeftOutOfAShrink) {
  run_processes(8, {}, [](Communicator& comm) {
    std::vector<std::jthread> hogs;
    std::latch may_begin(1);
    while (comm.rank() == 1 && hogs.size() < 200) {
      hogs.emplace_back([&may_begin](const std::stop_token& stop) {
        may_begin.wait();
        while (!stop.stop_requested()) continue;
      });
    }
    may_begin.count_down();
    expect_to_lose_only_the_last(comm);
    for (std::jthread& hog : hogs) hog.request_stop();
  });
}

}  // namespace
}  // namespace gloo_rocm
