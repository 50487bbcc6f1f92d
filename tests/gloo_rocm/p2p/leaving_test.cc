// What becomes of the sends of a rank that leaves. The timeout is a minute, so a PeerError shows
// that nobody waited for it.

#include <cstdlib>
#include <deque>
#include <latch>
#include <stdexcept>

#include "tests/fixtures/killable_group.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/p2p/letters.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kLargeSend = 16 << 20;

// Messages that their receiver never reads. Sends to a rank that has exited can be started faster
// than they fail, so only so many may be pending.
class UnreadMessages {
 public:
  UnreadMessages(Communicator& comm, int peer) : comm_(comm), peer_(peer) {}

  void send_until_done(const Work& work) {
    do {
      while (!pending_.empty() && pending_.front().is_done()) pending_.pop_front();
      if (pending_.size() < kMostPending)
        pending_.push_back(comm_.async().send({&kPayload, 1}, peer_, 9));
    } while (!work.wait_for(0ms));
  }

 private:
  static constexpr std::size_t kMostPending = 4096;
  static constexpr std::byte kPayload{};

  Communicator& comm_;
  int peer_;
  std::deque<Work> pending_;
};

class Leaving : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Leaving);

// The receiver's own messages reach the sender unread, before and after it has exited.
TEST_P(Leaving, ByUnderscoreExitLosesNoSendThatHasReturned) {
  const auto size_for = [](int index) { return index == 1 ? 6 << 20 : 200; };
  constexpr int kCount = 40;
  for (int repeat = 0; repeat < 6; ++repeat) {
    in_child_process([&] {
      const int sender = repeat % 2;
      KillableGroup group(2, {sender}, options(), [&](Communicator& comm) {
        for (int i = 0; i < kCount; ++i) post_letter(comm, 1 - sender, 0, size_for(i), i);
        ::_exit(0);
      });
      group.run([&](Communicator& comm) {
        UnreadMessages unread(comm, sender);
        for (int i = 0; i < kCount; ++i) {
          Bytes bytes(size_for(i));
          unread.send_until_done(comm.async().recv(std::span(bytes), sender));
          ASSERT_TRUE(bytes == letter(bytes.size(), i)) << i;
        }
        EXPECT_TRUE(group.succeeds(sender));
      });
    });
  }
}

// The receiver's messages belong to another communicator, which may share a connection with this.
TEST_P(Leaving, ByUnderscoreExitLosesNoCollectiveThatHasReturned) {
  constexpr int kCount = 200;
  constexpr std::size_t kSize = 200;
  for (int repeat = 0; repeat < 4; ++repeat) {
    in_child_process([&] {
      const int root = repeat % 2;
      KillableGroup group(2, {root}, options(), [&](Communicator& comm) {
        Communicator other = comm.split(0);
        expect_letter(other, 1 - root, 0, 1, 0);
        for (int i = 0; i < kCount; ++i) {
          Bytes bytes = letter(kSize, i);
          comm.broadcast(std::span(bytes), root);
        }
        ::_exit(0);
      });
      group.run([&](Communicator& comm) {
        Communicator other = comm.split(0);
        UnreadMessages unread(other, root);
        post_letter(other, root, 0, 1, 0);
        for (int i = 0; i < kCount; ++i) {
          Bytes bytes(kSize);
          unread.send_until_done(comm.async().broadcast(std::span(bytes), root));
          ASSERT_TRUE(bytes == letter(kSize, i)) << i;
        }
        EXPECT_TRUE(group.succeeds(root));
      });
    });
  }
}

TEST_P(Leaving, ByUnderscoreExitLosesNoSendOnALinkThatIsBeingSetUp) {
  for (int repeat = 0; repeat < 12; ++repeat) {
    in_child_process([&] {
      const int sender = repeat % 2;
      KillableGroup group(2, {sender}, options(), [&](Communicator& comm) {
        post_letter(comm, 1 - sender, 0, 100, repeat);
        ::_exit(0);
      });
      group.run([&](Communicator& comm) {
        if (repeat % 3 == 0) {
          EXPECT_TRUE(group.succeeds(sender));
        }
        Bytes bytes(100);
        EXPECT_EQ(comm.recv(std::span(bytes), repeat % 4 < 2 ? sender : kAnyRank), sender);
        EXPECT_EQ(bytes, letter(100, repeat));
      });
    });
  }
}

// Each of these waits for a call that rank 2 never makes, and so would never post its receive.
TEST_P(Leaving, WithAPendingSendEndsTheCallsThatWaitForTheRank) {
  using Wait = std::function<void(Communicator&)>;
  const Wait in_collective = [](Communicator& comm) { comm.barrier(); };
  const Wait in_tagged = [](Communicator& comm) { comm.barrier({.tag = 4}); };
  const Wait in_receive = [](Communicator& comm) { comm.recv({}, 2, 7); };
  const Wait in_chain = [](Communicator& comm) { comm.recv({}, comm.rank() + 1, 7); };
  const Wait for_any = [](Communicator& comm) {
    if (comm.rank() == 0) comm.recv({}, kAnyRank, 7);
    throw PeerError(2, "rank 1 has left too");
  };
  for (const Wait& wait : {in_collective, in_tagged, in_receive, in_chain, for_any}) {
    const Bytes bytes(kLargeSend);
    Work send;
    run_ranks(3, options(), [&](Communicator& comm) {
      if (comm.rank() == 2) return void(send = comm.async().send(std::span(bytes), 0));
      EXPECT_THAT_CALL([&] { wait(comm); }, throws_saying<PeerError>("has ", "left"));
    });
    EXPECT_THROW(send.wait(), PeerError);
  }
}

TEST(LeavingRank, StillDeliversToAReceiverThatIsLateOrWaitsForOthers) {
  const Bytes bytes = letter(kLargeSend, 1);
  run_ranks(3, {}, [&](Communicator& comm) {
    Bytes never(1);
    if (comm.rank() == 2) return void(comm.async().send(std::span(bytes), 0));
    if (comm.rank() == 1) return std::this_thread::sleep_for(600ms), post_letter(comm, 0, 0, 1, 0);
    const Work listener = comm.async().recv(std::span(never), 2, 7);
    expect_letter(comm, 1, 0, 1, 0);
    expect_letter(comm, 2, 0, kLargeSend, 1);
    EXPECT_THROW(listener.wait(), PeerError);
  });
}

// Rank 0 makes no call until rank 1 is out.
TEST(LeavingRank, ThatExitsWithAnErrorDoesNotWaitForItsReceiver) {
  KillableGroup group(2, {1}, {.timeout = 1h}, [](Communicator& comm) {
    const Bytes bytes(kLargeSend);
    comm.async().send(std::span(bytes), 0);
    std::exit(1);  // NOLINT(concurrency-mt-unsafe)
  });
  group.run([&](Communicator& comm) {
    EXPECT_FALSE(group.succeeds(1));
    Bytes bytes(kLargeSend);
    EXPECT_THAT_CALL([&] { comm.recv(std::span(bytes), 1); }, blames_rank(1, "left"));
  });
}

TEST(LeavingRank, WaitsForItsReceiverIfTheExceptionIsOlderThanItsCommunicator) {
  const TemporaryDirectory directory;
  run_threads(2, [&](int rank) {
    const Bytes bytes = letter(kLargeSend, 1);
    const auto take_part = [&](void* /*unused*/) {
      Communicator comm(place(rank, 2, directory));
      if (rank == 1) return void(comm.async().send(std::span(bytes), 0));
      std::this_thread::sleep_for(600ms);  // Being late is what is tested.
      expect_letter(comm, 1, 0, kLargeSend, 1);
    };
    const auto unwind = [&] {
      const std::shared_ptr<void> on_exit(nullptr, take_part);
      throw Error("unrelated");
    };
    EXPECT_THROW(unwind(), Error);
  });
}

// Rank 0 is in the barrier while rank 1's exit waits for rank 2.
TEST(LeavingRank, ThatExitsWellMayStillMakeCallsInALaterExitHandler) {
  static Communicator* exiting = nullptr;
  const TemporaryDirectory directory;
  ChildProcess leaver([&] {
    static const Bytes kBytes = letter(kLargeSend, 1);
    ASSERT_EQ(std::atexit([] { exiting->barrier(), ::_exit(0); }), 0);
    exiting = new Communicator(place(1, 3, directory));
    exiting->async().send(std::span(kBytes), 2);
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  });
  run_threads(2, [&](int index) {
    Communicator comm(place(2 * index, 3, directory));
    if (comm.rank() == 2) {
      std::this_thread::sleep_for(600ms);  // Being late is what is tested.
      expect_letter(comm, 1, 0, kLargeSend, 1);
    }
    comm.barrier();
  });
  EXPECT_TRUE(leaver.succeeds());
}

TEST(LeavingRank, ThatUnwindsAnExceptionDoesNotWaitForItsReceiver) {
  const TemporaryDirectory directory;
  std::latch is_out(1);
  run_threads(2, [&](int rank) {
    const Bytes bytes(kLargeSend);
    Work send;
    try {
      Communicator comm(place(rank, 2, directory));
      if (rank == 0) return is_out.wait();
      send = comm.async().send(std::span(bytes), 0);
      throw std::domain_error("the rank's own error");
    } catch (const std::domain_error&) {
      is_out.count_down();
    }
    EXPECT_THAT_CALL([&] { send.wait(); }, throws_saying<Error>("left because of an error"));
  });
}

TEST(LeavingRank, MayStayAfterAll) {
  std::latch stays(1);
  run_ranks(2, {}, [&](Communicator& comm) {
    if (comm.rank() == 1) {
      comm.set_leaving(true);
      stays.wait();
      comm.set_leaving(false);
      std::this_thread::sleep_for(600ms);
      post_letter(comm, 0, 0, 4, 0);
    } else {
      EXPECT_THAT_CALL([&] { comm.recv({}, 1); }, blames_rank(1, "only waits for its sends"));
      stays.count_down();
      std::this_thread::sleep_for(200ms);
      expect_letter(comm, 1, 0, 4, 0);
    }
    comm.barrier();
  });
}

}  // namespace
}  // namespace gloo_rocm
