// Processes that may each use only one port.
#include <array>
#include <list>

#include "tests/fixtures/killable_group.h"
#include "tests/fixtures/reserved_port.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

class OnePort : public testing::Test {
 protected:
  // Runs `body` in a process for each rank.
  static void run(int size, const std::function<void(int rank)>& body) {
    std::list<ChildProcess> ranks;
    for (int rank = 0; rank < size; ++rank) ranks.emplace_back([&] { body(rank); });
    for (ChildProcess& rank : ranks) EXPECT_TRUE(rank.succeeds());
  }

  Options options(int rank, int size, const std::string& name) const {
    return place(rank, size, directory_,
                 {.store = concat("file://", directory_.path(), "/", name),
                  .transport = Transport::tcp,
                  .ports = concat(ports_.at(rank).number())});
  }

  static void expect_sum(Communicator& comm, int own, int sum) {
    comm.allreduce({&own, 1});
    EXPECT_EQ(own, sum);
  }

  const TemporaryDirectory directory_;
  const std::array<ReservedPort, 3> ports_;
};

TEST_F(OnePort, ServesManyGroupsThatStartAtOnceAndKeepsThemApart) {
  run(3, [&](int rank) {
    run_threads(24, [&](int group) {
      Communicator comm(options(rank, 3, concat(group)));
      expect_sum(comm, group, 3 * group);
    });
  });
}

TEST_F(OnePort, ServesGroupsWithOtherInterfaces) {
  run(2, [&](int rank) {
    std::vector<Communicator> groups;
    for (const char* interfaces : {"127.0.0.1", "lo", "127.0.0.1"}) {
      Options own = options(rank, 2, concat(groups.size()));
      own.interfaces = interfaces;
      groups.emplace_back(own);
    }
    for (Communicator& comm : groups) expect_sum(comm, 1, 2);
  });
}

TEST_F(OnePort, IsEnoughToGrow) {
  run(3, [&](int rank) {
    const Options own = options(rank, 2, "group");
    Communicator comm = rank < 2 ? Communicator(own).grow(1) : Communicator::join(own);
    expect_sum(comm, 1, 3);
  });
}

// The port stays open for the other group, so no refusal shows that the rank has gone.
TEST_F(OnePort, DoesNotHideThatARankHasLeftOneGroup) {
  run(2, [&](int rank) {
    Communicator kept(options(rank, 2, "kept"));
    std::optional<Communicator> dropped(std::in_place, options(rank, 2, "dropped"));
    if (rank == 1) dropped.reset();
    kept.barrier();
    if (rank == 0) {
      EXPECT_THAT_CALL([&] { dropped->barrier(); }, blames_rank(1, "has died or left"));
      EXPECT_EQ(dropped->shrink().size(), 1);
    }
    expect_sum(kept, 1, 2);
  });
}

}  // namespace
}  // namespace gloo_rocm
