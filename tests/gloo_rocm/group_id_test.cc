// Starts from a GroupId.

#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <deque>
#include <list>

#include "rendezvous/group_id_rendezvous.h"
#include "tests/fixtures/eventually.h"
#include "tests/fixtures/killable_group.h"
#include "tests/fixtures/process.h"
#include "tests/fixtures/reserved_port.h"
#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

#if defined(__SANITIZE_THREAD__)
constexpr bool kHasThreadSanitizer = true;
#elif defined(__has_feature)
constexpr bool kHasThreadSanitizer = __has_feature(thread_sanitizer);
#else
constexpr bool kHasThreadSanitizer = false;
#endif

// What a test shares with the processes that it forks.
class Noticeboard {
 public:
  Noticeboard() = default;
  Noticeboard(const Noticeboard&) = delete;
  Noticeboard& operator=(const Noticeboard&) = delete;
  ~Noticeboard() { ::munmap(shared_, sizeof(Shared)); }

  void post(const GroupId& id) {
    shared_->bytes = id.bytes();
    shared_->is_posted = true;
  }

  GroupId await_id() const {
    EXPECT_TRUE(eventually([this] { return shared_->is_posted.load(); }));
    return GroupId(shared_->bytes);
  }

 private:
  struct Shared {
    GroupId::Bytes bytes;
    std::atomic<bool> is_posted;
  };

  Shared* shared_ = std::construct_at(static_cast<Shared*>(
      ::mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)));
};

class GroupIds : public testing::Test {
 protected:
  // Far shorter than the timeout of a start.
  static constexpr std::chrono::seconds kPromptly{10};

  void TearDown() override {
    for (const GroupId& id : made_) id.discard();
  }

  GroupId create(Options options = {}) {
    options.interfaces = "lo";
    return made_.emplace_back(GroupId::create(options));
  }

  static Options as_rank(int rank, int size, Options options = {}) {
    options.rank = rank;
    options.size = size;
    options.interfaces = "lo";
    options.timeout = options.timeout.value_or(1min);
    return options;
  }

  static void expect_to_work(Communicator comm) {
    int sum = comm.rank() + 1;
    comm.allreduce({&sum, 1});
    EXPECT_EQ(sum, comm.size() * (comm.size() + 1) / 2);
  }

  // One thread starts all ranks, the last first.
  static void expect_to_start(const GroupId& id, int size, const Options& options = {}) {
    std::deque<PendingCommunicator> starts;
    for (int rank = size - 1; rank >= 0; --rank)
      starts.emplace_front(id, as_rank(rank, size, options));
    run_threads(size, [&](int rank) {
      Communicator comm = starts[rank].take();
      EXPECT_EQ(comm.rank(), rank);
      expect_to_work(std::move(comm));
    });
  }

  static std::function<void()> start_of(const GroupId& id, const Options& options) {
    return [id, options] { PendingCommunicator(id, options).take(); };
  }

  static std::function<void()> prompt_end_of(PendingCommunicator& start) {
    EXPECT_TRUE(start.wait_for(kPromptly));
    return [&start] { start.take(); };
  }

  static void await_rank_0(const GroupId& id) {
    const std::atomic<bool> is_cancelled = false;
    GroupIdRendezvous observer(GroupAddress::decode(id.bytes()), /*rank=*/1, 1min, is_cancelled);
    EXPECT_TRUE(eventually([&] { return !observer.fetch(0ms).empty(); }));
  }

  static bool is_nothing_left(std::ptrdiff_t descriptors) {
    return open_descriptors() == descriptors && eventually([] { return library_threads() == 0; });
  }

  // Makes an ID in a process that then only waits.
  static ChildProcess creator_process(Noticeboard& board) {
    return ChildProcess([&board] {
      board.post(GroupId::create({.interfaces = "lo"}));
      while (true) ::pause();
    });
  }

 private:
  std::vector<GroupId> made_;
};

TEST_F(GroupIds, StartThreadsAndLeaveNothingBehind) {
  const std::ptrdiff_t descriptors = open_descriptors();
  for (const int size : {1, 2, 20}) {
    expect_to_start(create(), size);
    EXPECT_TRUE(is_nothing_left(descriptors)) << size;
  }
}

TEST_F(GroupIds, StartSeveralGroupsAtOnce) {
  const std::array ids{create(), create(), create()};
  run_threads(3, [&](int group) { expect_to_start(ids[group], 2 + group); });
}

TEST_F(GroupIds, NeedNeitherTheStoreNorTheJobsNameNorTheLaunchersRanks) {
  const ScopedEnvironment environment(
      {{"GLOO_ROCM_STORE", "nonsense"}, {"RANK", "7"}, {"WORLD_SIZE", "9"}});
  const GroupId id = create();
  run_threads(2, [&](int rank) {
    expect_to_work(PendingCommunicator(id, as_rank(rank, 2, {.job = concat(rank)})).take());
  });
}

TEST_F(GroupIds, StartProcessesAndLeaveNothingBehindInACreatorOfAnyRank) {
  for (const int creator : {0, 2}) {
    Noticeboard board;
    std::list<ChildProcess> ranks;
    for (int rank = 0; rank < 3; ++rank) {
      ranks.emplace_back([&] {
        const std::ptrdiff_t descriptors = open_descriptors();
        if (rank == creator) board.post(create());
        expect_to_work(PendingCommunicator(board.await_id(), as_rank(rank, 3)).take());
        EXPECT_TRUE(is_nothing_left(descriptors)) << "rank " << rank;
      });
    }
    for (ChildProcess& rank : ranks) EXPECT_TRUE(rank.succeeds());
  }
}

TEST_F(GroupIds, MayComeFromAProcessThatIsNoRankAndEndsAfterTheStart) {
  Noticeboard board;
  ChildProcess creator = creator_process(board);
  const GroupId id = board.await_id();
  id.discard();  // It is not this process's.
  PendingCommunicator first(id, as_rank(0, 2));
  PendingCommunicator second(id, as_rank(1, 2));
  ASSERT_TRUE(first.wait_for(1min) && second.wait_for(1min));
  creator.kill();
  run_threads(2, [&](int rank) { expect_to_work((rank == 0 ? first : second).take()); });
}

TEST_F(GroupIds, FailAtOnceIfTheirCreatorHasEnded) {
  Noticeboard board;
  ChildProcess creator = creator_process(board);
  const GroupId id = board.await_id();
  PendingCommunicator waiting(id, as_rank(1, 2));
  EXPECT_FALSE(waiting.wait_for(10ms));
  creator.kill();
  EXPECT_THAT(prompt_end_of(waiting), throws_saying<Error>("rank 1", "leads nowhere"));
  for (const int rank : {0, 1})
    EXPECT_THAT(start_of(id, as_rank(rank, 2)), throws_saying<Error>("has made it has ended"));
}

TEST_F(GroupIds, TimeOutOrAreCancelledIfTheirCreatorIsStopped) {
  Noticeboard board;
  const ChildProcess creator = creator_process(board);
  const GroupId id = board.await_id();
  ::kill(creator.pid(), SIGSTOP);
  ::waitpid(creator.pid(), nullptr, WUNTRACED);
  PendingCommunicator other(id, as_rank(1, 3));
  EXPECT_THAT(start_of(id, as_rank(2, 3, {.timeout = 50ms})),
              throws_saying<TimeoutError>("the process that has made it"));
  other.cancel();
  EXPECT_THAT(prompt_end_of(other), throws_saying<AbortError>("cancelled"));
}

TEST_F(GroupIds, ServeOneStart) {
  Noticeboard board;
  const ChildProcess creator = creator_process(board);
  for (const GroupId& id : {board.await_id(), create()}) {
    expect_to_start(id, 2);
    for (const int rank : {0, 1})
      EXPECT_THAT(start_of(id, as_rank(rank, 2)), throws_saying<Error>("its one start"));
  }
}

TEST_F(GroupIds, AreOfNoUseOnceDiscardedWhileOthersOnTheirPortStay) {
  const std::ptrdiff_t descriptors = open_descriptors();
  const GroupId kept = create();
  const GroupId id = create();
  PendingCommunicator waiting(id, as_rank(1, 2));
  for (int time = 0; time < 2; ++time) id.discard();
  EXPECT_THAT(prompt_end_of(waiting), throws_saying<Error>("leads nowhere"));
  EXPECT_THAT(start_of(id, as_rank(0, 2)), throws_saying<Error>("its one start"));
  expect_to_start(kept, 2);
  create().discard();
  EXPECT_TRUE(is_nothing_left(descriptors));
}

// The rank keeps the ID's port open.
TEST_F(GroupIds, FailARankOfTheirOwnProcessThatIsWaitingWhenTheyAreDiscarded) {
  const GroupId id = create();
  PendingCommunicator waiting(id, as_rank(1, 2));
  EXPECT_FALSE(waiting.wait_for(20ms));
  id.discard();
  EXPECT_THAT(prompt_end_of(waiting), throws_saying<Error>("its one start"));
}

TEST_F(GroupIds, AreRefusedIfDamaged) {
  GroupId::Bytes bytes = create().bytes();
  bytes[17] ^= std::byte{1};
  for (const int size : {1, 2})
    EXPECT_THAT(start_of(GroupId(bytes), as_rank(0, size)), throws_saying("is damaged"));
  EXPECT_NO_THROW(GroupId(bytes).discard());
}

TEST_F(GroupIds, FailBothOfTwoRanks0WhicheverComesFirst) {
  for (const bool is_second_late : {true, false, false, false}) {
    const GroupId id = create();
    PendingCommunicator first(id, as_rank(0, 2));
    if (is_second_late) await_rank_0(id);
    PendingCommunicator second(id, as_rank(0, 2));
    for (PendingCommunicator* start : {&first, &second})
      EXPECT_THAT(prompt_end_of(*start), throws_saying<MismatchError>("rank 0"));
  }
}

TEST_F(GroupIds, NameARankThatIsMissing) {
  const GroupId id = create();
  EXPECT_THAT(start_of(id, as_rank(1, 3, {.timeout = 20ms})),
              throws_saying<TimeoutError>("rank 0 has not arrived"));
  EXPECT_THAT(start_of(id, as_rank(0, 3, {.timeout = 20ms})),
              throws_saying<TimeoutError>("ranks 1 and 2 did not arrive"));
  EXPECT_THAT(start_of(id, as_rank(2, 3)), throws_saying<Error>("its one start"));
}

TEST_F(GroupIds, AdmitOnlyRanksWithTheSameSecretIfThereIsOne) {
  const GroupId id = create();
  PendingCommunicator root(id, as_rank(0, 2, {.secret = "open sesame"}));
  for (const char* secret : {"", "open barley"}) {
    EXPECT_THAT(start_of(id, as_rank(1, 2, {.secret = secret})),
                throws_saying<MismatchError>("different secrets"));
  }
  PendingCommunicator other(id, as_rank(1, 2, {.secret = "open sesame"}));
  run_threads(2, [&](int rank) { expect_to_work((rank == 0 ? root : other).take()); });
}

TEST_F(GroupIds, ShareTheOnePortOfTheirProcessWithItsRanks) {
  const ReservedPort port;
  const ScopedEnvironment environment({{"GLOO_ROCM_PORTS", concat(port.number())}});
  const std::array ids{create(), create()};
  for (const GroupId& id : ids) {
    EXPECT_EQ(GroupAddress::decode(id.bytes()).endpoints.at(0).port(), port.number());
    expect_to_start(id, 3, {.transport = Transport::tcp});
  }
}

TEST_F(GroupIds, AreServedByTheParentAfterAFork) {
  if (kHasThreadSanitizer) GTEST_SKIP() << "the sanitizer allows no threads after such a fork";
  const GroupId id = create();
  ChildProcess child([&] {
    id.discard();
    expect_to_start(create(), 2);
    expect_to_work(PendingCommunicator(id, as_rank(0, 2)).take());
  });
  expect_to_work(PendingCommunicator(id, as_rank(1, 2)).take());
  EXPECT_TRUE(child.succeeds());
}

using PendingCommunicators = GroupIds;

TEST_F(PendingCommunicators, HandOverTheirCommunicatorOnceAndTheirErrorEachTime) {
  PendingCommunicator start(create(), as_rank(0, 1));
  EXPECT_TRUE(start.wait_for(std::chrono::milliseconds::max()));
  start.cancel();  // It is too late.
  expect_to_work(start.take());
  EXPECT_THAT_CALL([&] { start.take(); }, throws_saying("taken already"));

  PendingCommunicator wrong(create(), as_rank(2, 2));
  for (int time = 0; time < 2; ++time) EXPECT_THROW(wrong.take(), InvalidArgument);
  const Options newer{.struct_size = StructSize{sizeof(Options) + 8}};
  PendingCommunicator unreadable(create(), newer);
  EXPECT_THAT_CALL([&] { unreadable.take(); }, throws_saying("newer release"));
}

TEST_F(PendingCommunicators, MayBeCancelledWhileTheyLookForRank0AndTheIdStaysUsable) {
  const GroupId id = create();
  PendingCommunicator start(id, as_rank(1, 2));
  EXPECT_FALSE(start.wait_for(10ms));
  start.cancel();
  EXPECT_THAT(prompt_end_of(start), throws_saying<AbortError>("rank 1", "cancelled"));
  std::ignore = PendingCommunicator(id, as_rank(1, 2)).wait_for(0ms);
  expect_to_start(id, 2);
}

// Rank 2 is missing. Whether rank 1 has met rank 0 or is still looking for it, it must fail.
TEST_F(PendingCommunicators, FailTheOtherRanksIfRank0IsCancelled) {
  const GroupId id = create();
  PendingCommunicator root(id, as_rank(0, 3));
  await_rank_0(id);
  PendingCommunicator other(id, as_rank(1, 3));
  EXPECT_FALSE(other.wait_for(20ms));
  root.cancel();
  EXPECT_TRUE(root.wait_for(1900ms)) << "it has stayed for two seconds, to tell late ranks";
  EXPECT_THAT(prompt_end_of(root), throws_saying<AbortError>("cancelled"));
  EXPECT_THAT(prompt_end_of(other), throws_saying<Error>("rank 1"));
  EXPECT_THAT(start_of(id, as_rank(2, 3)), throws_saying<Error>("its one start"));
}

// Nothing shows when rank 1 has met rank 0, so it gets longer each time until it has. Rank 2 comes
// late, and hears the cause from rank 0.
TEST_F(PendingCommunicators, FailTheRanksThatTheyHaveMetIfCancelled) {
  std::chrono::milliseconds time = 10ms;
  EXPECT_TRUE(eventually([&] {
    const GroupId id = create();
    PendingCommunicator root(id, as_rank(0, 3));
    await_rank_0(id);
    PendingCommunicator cancelled(id, as_rank(1, 3));
    EXPECT_FALSE(cancelled.wait_for(time *= 2));
    cancelled.cancel();
    EXPECT_THAT(prompt_end_of(cancelled), throws_saying<AbortError>("cancelled"));
    PendingCommunicator late(id, as_rank(2, 3));
    if (!late.wait_for(10 * time)) return false;
    for (PendingCommunicator* start : {&late, &root})
      EXPECT_THAT(prompt_end_of(*start), blames_rank(1, "rank 1"));
    return true;
  }));
}

// The delays spread the cancelling over all stages, up to the first barrier and beyond.
TEST_F(PendingCommunicators, GiveAnAbortErrorOrASoundCommunicatorWheneverTheyAreCancelled) {
  for (int round = 0; round < 24; ++round) {
    const GroupId id = create();
    const int size = 1 + round % 3 / 2 + round % 2;
    std::deque<PendingCommunicator> starts;
    for (int rank = 0; rank < size; ++rank) starts.emplace_back(id, as_rank(rank, size));
    std::this_thread::sleep_for(round * round * 10us);
    starts[0].cancel();
    try {
      Communicator comm = starts[0].take();
      for (PendingCommunicator& start : starts) EXPECT_TRUE(start.wait_for(kPromptly));
      EXPECT_NO_THROW(comm.check());
    } catch (const AbortError&) {
      for (PendingCommunicator& start : starts) EXPECT_TRUE(start.wait_for(kPromptly)) << round;
    }
  }
}

TEST_F(PendingCommunicators, AreRefusedInAForkedChild) {
  std::optional<PendingCommunicator> start(std::in_place, create(), as_rank(1, 2));
  ChildProcess child([&] {
    EXPECT_THAT_CALL([&] { start->wait_for(0ms); }, throws_saying("a forked child"));
    EXPECT_THAT_CALL([&] { start->take(); }, throws_saying("a forked child"));
    EXPECT_THAT_CALL([&] { start->cancel(); }, throws_saying("a forked child"));
    start.reset();
  });
  EXPECT_TRUE(child.succeeds());
}

}  // namespace
}  // namespace gloo_rocm
