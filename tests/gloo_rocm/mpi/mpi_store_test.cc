#include "gloo_rocm/mpi/mpi_store.h"

#include <gmock/gmock.h>

#include <span>

#include "gloo_rocm/mpi.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/mpi/world.h"
#include "tests/rendezvous/stores/store_suite.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 60s;

// Too long for any MPI to send before its receive has begun.
const std::string& long_value() {
  static const std::string value(1 << 20, 'v');
  return value;
}

class MpiStoreSuite : public testing::TestWithParam<store_suite::Case> {};

TEST_P(MpiStoreSuite, Holds) {
  MpiStore store(MPI_COMM_WORLD, kPatience);
  GetParam().run(store, rank_in(), size_in());
  store.close(kPatience);
}

INSTANTIATE_TEST_SUITE_P(, MpiStoreSuite, testing::ValuesIn(store_suite::kCases),
                         [](const auto& test) { return test.param.name; });

// A barrier that does not call MPI, as the sockets of a starting group do not.
void meet_outside_mpi(Communicator& comm) {
  int nothing = 0;
  comm.allreduce(std::span(&nothing, 1), ReduceOp::sum, {.timeout = kPatience});
}

TEST(MpiStore, RankZerosValueArrivesThoughItLeavesMpi) {
  Communicator outside = from_mpi(MPI_COMM_WORLD);
  MpiStore store(MPI_COMM_WORLD, kPatience);
  if (rank_in() == 0) store.set("invitation", long_value());
  if (rank_in() != 0) {
    EXPECT_TRUE(store.wait("invitation", 20s));
  }
  meet_outside_mpi(outside);
  EXPECT_TRUE(store.get("invitation") == long_value());
  store.close(kPatience);
}

TEST(MpiStore, OtherChangesDoNotWaitForRanksThatHaveLeftMpiAndArriveByTheClose) {
  Communicator outside = from_mpi(MPI_COMM_WORLD);
  MpiStore store(MPI_COMM_WORLD, kPatience);
  if (rank_in() == 0) store.set("invitation", "come");
  EXPECT_TRUE(store.wait("invitation", kPatience));
  meet_outside_mpi(outside);
  if (rank_in() == 0) store.remove("invitation");
  if (rank_in() == 0) store.set("claim", long_value());
  if (rank_in() == 2) store.set("waiting", long_value());
  meet_outside_mpi(outside);
  store.close(kPatience);
  EXPECT_EQ(store.get("invitation"), "");
  EXPECT_TRUE(store.get("claim") == long_value());
  EXPECT_TRUE(store.get("waiting") == long_value());
}

// Ranks that are kept waiting use the store again, while those that have applied do not.
TEST(MpiStore, AGroupStartsThoughOneRankIsSlowToApply) {
  MpiStore store(MPI_COMM_WORLD, 10s);
  if (rank_in() == 3) store.wait("nothing", 800ms);
  Communicator comm(store, {.rank = rank_in(), .size = size_in(), .timeout = 10s});
  store.close(kPatience);
  meet_outside_mpi(comm);
}

TEST(MpiStore, AllRanksAgreeOnAKeyThatAllHaveSet) {
  MpiStore store(MPI_COMM_WORLD, kPatience);
  store.set("contested", std::to_string(rank_in()));
  store.close(kPatience);
  int bounds[] = {std::stoi(store.get("contested")), -std::stoi(store.get("contested"))};
  MPI_Allreduce(MPI_IN_PLACE, bounds, 2, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  EXPECT_EQ(bounds[0], -bounds[1]);
}

TEST(MpiStore, AReportedFailureEndsTheOthersWait) {
  MpiStore store(MPI_COMM_WORLD, kPatience);
  if (rank_in() == 2) {
    store.report({Failure::Kind::mismatch, "the moon is wrong"});
  } else {
    EXPECT_THAT([&] { store.wait("invitation", 20s); }, throws_saying<Error>("the moon is wrong"));
    EXPECT_THAT([&] { store.failure().value().raise("start"); },
                throws_saying<MismatchError>("the moon is wrong (reported by rank 2)"));
  }
  store.close(kPatience);
}

TEST(MpiStore, ARankThatStopsAnsweringIsNamed) {
  MpiChannel channel(MPI_COMM_WORLD, kPatience, [](const std::string&) {});
  if (rank_in() == 0) {
    channel.post("anyone?");
    EXPECT_THAT([&] { channel.flush(20ms); },
                throws_saying<TimeoutError>("ranks 1", "3 did not answer over MPI within 20 ms"));
  }
  barrier();
  channel.close(kPatience);
}

}  // namespace
}  // namespace gloo_rocm
