// A whole job, from its start on, over a network that fragments, delays and cuts.
#include "tests/transport/faulty_network.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <random>
#include <span>

#include "support/socket.h"
#include "support/text.h"
#include "tests/fixtures/ranks.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using Values = std::vector<std::int32_t>;

constexpr int kRanks = 3;

// Too long to be sent on credit, and then too long for one chunk.
constexpr std::size_t kOffered = 5000;
constexpr std::size_t kChunked = 66'000;

// Element i is first + i * step, so a byte that is lost, repeated or misplaced shows.
Values series(std::size_t count, int first, int step = 1) {
  Values values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = first + static_cast<int>(i) * step;
  return values;
}

// A call that must end before its buffers go, even if another call has thrown.
struct ScopedWork : Work {
  explicit ScopedWork(Work work) : Work(std::move(work)) {}
  ~ScopedWork() {
    try {
      wait();
    } catch (const Error&) {
      // The first error is being thrown already.
    }
  }
};

void run_collectives(Communicator& comm) {
  const int size = comm.size();
  const int sum_of_ranks = size * (size - 1) / 2;
  Values small = series(3, comm.rank());
  comm.allreduce(std::span(small));
  EXPECT_EQ(small, series(3, sum_of_ranks, size));

  Values large = series(3000, comm.rank());
  Values news = series(700, comm.rank());
  const ScopedWork reduction(
      comm.async().allreduce(std::span(large), ReduceOp::sum, {.algorithm = Algorithm::ring}));
  const ScopedWork broadcast(comm.async().broadcast(std::span(news), size - 1));
  reduction.wait();
  EXPECT_EQ(large, series(3000, sum_of_ranks, size));
  broadcast.wait();
  EXPECT_EQ(news, series(700, size - 1));

  const Values outgoing = series(size, comm.rank() * size);
  Values incoming(size);
  comm.all_to_all(std::span(outgoing), std::span(incoming));
  EXPECT_EQ(incoming, series(size, comm.rank(), size));
}

void pass_messages_round(Communicator& comm) {
  const int next = (comm.rank() + 1) % comm.size();
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  for (const std::size_t count : {std::size_t{0}, std::size_t{9}, kOffered, kChunked}) {
    const Values outgoing = series(count, comm.rank());
    Values incoming(count);
    const ScopedWork sending(comm.async().send(std::span(outgoing), next, count));
    EXPECT_EQ(comm.recv(std::span(incoming), count == kOffered ? kAnyRank : previous, count),
              previous);
    EXPECT_EQ(incoming, series(count, previous));
    sending.wait();
  }
}

void run_job(const Options& options) {
  Communicator comm(options);
  run_collectives(comm);
  pass_messages_round(comm);
  Communicator half = comm.split(comm.rank() % 2);
  EXPECT_EQ(half.size(), (kRanks + 1 - comm.rank() % 2) / 2);
  EXPECT_EQ(half.rank(), comm.rank() / 2);
  run_collectives(half);
  comm.barrier();
}

// Bound but not listening, so the store can take its port and no other test can.
Descriptor reserve_port() {
  Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  const Endpoint any_port = Endpoint::parse("127.0.0.1", 0).value();
  EXPECT_EQ(::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), 0);
  EXPECT_EQ(::bind(socket.get(), any_port.address(), any_port.length()), 0);
  return socket;
}

class OnFaultyNetwork : public PerTransport {
 protected:
  struct Outcome {
    FaultyNetwork::Counters counters;
    std::string errors;
  };

  // With --gtest_shuffle, each repetition has another seed.
  static std::uint64_t first_seed() {
    return GTEST_FLAG_GET(shuffle) ? 100 * testing::UnitTest::GetInstance()->random_seed() : 0;
  }

  // Any error but a PeerError or a TimeoutError fails the test.
  static Outcome run(std::uint64_t seed, FaultyNetwork::Cut cut,
                     std::chrono::milliseconds timeout) {
    const TemporaryDirectory directory;
    const Descriptor port = reserve_port();
    Options settings = options();
    settings.timeout = timeout;
    settings.store = "tcp://" + Endpoint::of_socket(port.get()).text();
    const std::string name = concat("seed ", seed, ", last write ", cut.last_write);
    const FaultyNetwork network(seed, cut);
    std::vector<std::string> errors(kRanks);
    const auto run_rank = [&](int rank) {
      SCOPED_TRACE(name);
      try {
        run_job(place(rank, kRanks, directory, settings));
      } catch (const PeerError& error) {
        errors[rank] = concat(error.what(), "\n");
      } catch (const TimeoutError& error) {
        errors[rank] = concat(error.what(), "\n");
      } catch (const std::exception& error) {
        ADD_FAILURE() << "rank " << rank << " threw: " << error.what();
      }
    };
    const auto job = std::async(std::launch::async, [&] { run_threads(kRanks, run_rank); });
    if (job.wait_for(timeout + 30s) == std::future_status::timeout) {
      std::fprintf(stderr, "The job with %s hangs.\n", name.c_str());
      std::abort();
    }
    return {network.counters(), join(errors, "")};
  }
};

TEST_P(OnFaultyNetwork, FragmentsAndDelaysChangeNothing) {
  for (std::uint64_t seed = first_seed(); seed < first_seed() + 3; ++seed) {
    const auto [counters, errors] = run(seed, {}, 30s);
    EXPECT_EQ(errors, "") << "seed " << seed;
    // Less would mean that the transport has a way round the faults.
    EXPECT_GT(std::min(counters.bytes_written, counters.bytes_read),
              kRanks * kChunked * sizeof(std::int32_t));
  }
}

TEST_P(OnFaultyNetwork, ACutEndsInTheRightResultOrACleanError) {
  constexpr std::uint64_t kCuts = 5;
  const std::uint64_t writes = run(first_seed(), {}, 30s).counters.writes;
  std::mt19937_64 random(first_seed());
  int cut_jobs = 0;
  for (std::uint64_t i = 0; i < kCuts; ++i) {
    // One cut in each stretch of the job. The stretches grow, since start-up has the most steps.
    const std::uint64_t point = i * writes + random() % (writes + 1);
    const std::uint64_t last_write = point * point / (kCuts * kCuts * writes + 1);
    cut_jobs += run(first_seed() + i, {.last_write = last_write}, 1s).counters.has_cut ? 1 : 0;
  }
  EXPECT_GT(cut_jobs, 0);
}

// The cuts above may all meet sockets that the job no longer needs, or can connect again.
TEST_P(OnFaultyNetwork, ACutInTheMiddleOfAMessageIsAnError) {
  const auto [counters, errors] =
      run(first_seed(), {.most_bytes = kChunked * sizeof(std::int32_t) / 2}, 5s);
  EXPECT_TRUE(counters.has_cut);
  EXPECT_NE(errors, "");
}

INSTANTIATE_TEST_SUITE_P(, OnFaultyNetwork,
                         testing::Values(Transport::tcp, Transport::tls, Transport::uv),
                         [](const auto& test) { return std::string(to_string(test.param)); });

}  // namespace
}  // namespace gloo_rocm
