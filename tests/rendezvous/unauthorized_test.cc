// Whole jobs, and clients that connect to their ports without belonging to the job.

#include <sys/resource.h>

#include <array>
#include <future>

#include "gloo_rocm/fault/protocol.h"
#include "rendezvous/rendezvous.h"
#include "tests/control/blocking.h"
#include "tests/fixtures/throws.h"
#include "tests/rendezvous/stores/store_fixtures.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

void expect_two_ranks(Communicator& comm) {
  int total = comm.rank() + 1;
  comm.allreduce({&total, 1});
  EXPECT_EQ(total, 3);
}

UniqueId read_unique_id(Store& store) {
  EXPECT_TRUE(store.wait(kUniqueIdKey, kAmple));
  return UniqueId::decode(store.get(kUniqueIdKey));
}

// Opens 250 junk connections to each port, and returns them open once the ports have handled them.
std::vector<Descriptor> flood(const std::vector<Endpoint>& ports) {
  const std::array<std::string, 5> kinds{"", "\x08", WireWriter().put<std::uint32_t>(60).bytes(),
                                         "\xff\xff\xff\xff", WireWriter().put("junk").bytes()};
  std::vector<Descriptor> clients;
  for (const Endpoint& port : ports) {
    for (std::size_t index = 0; index < 250; ++index) {
      clients.push_back(connect_to(port, ample()));
      const std::string& bytes = kinds[index % kinds.size()];
      // The listener may have closed the connection already.
      ::send(clients.back().get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      // Some kernels queue no more than 128.
      if (index % 50 == 49) wait_until_ready(clients.back().get(), POLLRDHUP, ample());
    }
  }
  return clients;
}

class Flooded : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Flooded);

TEST_P(Flooded, AJobStartsWithFewDescriptorsAndGoesOnWithNoneLeft) {
  const ReservedPort port;
  const TemporaryDirectory unused;
  Options settings = options();
  settings.store = describe(StoreUrl(port.url()));
  ChildProcess rank_0([&] {
    const auto most = static_cast<rlim_t>(Descriptor(::dup(STDERR_FILENO)).get()) + 32;
    const rlimit limit{most, most};
    ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);
    Communicator comm(place(0, 2, unused, settings));
    expect_two_ranks(comm);
    std::vector<Descriptor> fillers;
    while (fillers.emplace_back(::dup(STDERR_FILENO))) continue;
    comm.barrier();
    expect_two_ranks(comm);
  });
  const PeerInfo root =
      read_unique_id(*open_store(port.url(), 1, kAmple, {JobKey::of_secret(*settings.secret)}))
          .root;
  std::vector<Endpoint> ports{root.endpoints.front()};
  if (!root.local_name.empty()) ports.push_back(Endpoint::local(root.local_name));

  const auto start = RealClock::now();
  const std::vector<Descriptor> at_the_store = flood({port.endpoint()});
  std::vector<Descriptor> at_the_rank = flood(ports);
  Communicator comm(place(1, 2, unused, settings));
  expect_two_ranks(comm);
  comm.barrier();
  at_the_rank.clear();
  at_the_rank = flood(ports);
  expect_two_ranks(comm);
  EXPECT_LT(RealClock::now() - start, 5s);
  EXPECT_TRUE(rank_0.succeeds());
}

#if GLOO_ROCM_HAS_TLS

class UnauthorizedRank : public testing::Test {
 protected:
  Communicator join(int rank, const std::string& secret, const StoreUrl& store,
                    std::chrono::milliseconds timeout = kAmple) const {
    return Communicator(place(rank, 2, directory_,
                              {.store = describe(store), .timeout = timeout, .secret = secret}));
  }

  std::future<void> start_rank(int rank, const std::string& secret, const StoreUrl& store) const {
    return in_background([this, rank, secret, store] {
      Communicator comm = join(rank, secret, store);
      expect_two_ranks(comm);
    });
  }

  TemporaryDirectory directory_;
  ReservedPort port_;
  const StoreUrl files_ = FileStoreUrl{directory_.path()};
};

TEST_F(UnauthorizedRank, WithAnotherSecretIsToldSoAndTheJobGoesOn) {
  for (const StoreUrl& store : {files_, StoreUrl(port_.url())}) {
    for (const auto& [ours, theirs] : {std::pair{"a", "b"}, {"a", ""}, {"", "b"}}) {
      std::future<void> rank_0 = start_rank(0, ours, store);
      const std::string other = theirs;
      EXPECT_THAT_CALL([&] { join(1, other, store); },
                       throws_saying<MismatchError>("different secrets"));
      start_rank(1, ours, store).get();
      rank_0.get();
    }
  }
}

TEST_F(UnauthorizedRank, ThatIsAnotherJobsRank0DoesNotUseTheStoreOnItsPort) {
  std::future<void> rank_0 = start_rank(0, "a", port_.url());
  read_unique_id(*open_store(port_.url(), 1, kAmple, {JobKey::of_secret("a")}));
  EXPECT_THAT_CALL([&] { join(0, "b", port_.url()); },
                   throws_saying<MismatchError>("different secrets"));
  start_rank(1, "a", port_.url()).get();
  rank_0.get();
}

TEST_F(UnauthorizedRank, IsMentionedWhenItsRankNeverComes) {
  auto outsider = in_background([&] { join(1, "b", files_); });
  EXPECT_THAT_CALL([&] { join(0, "a", files_, 1s); },
                   throws_saying<TimeoutError>("rank 1 did not arrive", "different secrets"));
  EXPECT_THROW(outsider.get(), MismatchError);
}

TEST_F(UnauthorizedRank, ThatHasDiedLeavesAUniqueIdThatDoesNoHarm) {
  ChildProcess killed([&] { join(0, "old", files_); });
  read_unique_id(*open_store(files_, 1, kAmple));
  killed.kill();
  EXPECT_THAT_CALL([&] { join(1, "new", files_, 50ms); },
                   throws_saying<TimeoutError>("leads nowhere"));
  std::future<void> rank_1 = start_rank(1, "new", files_);
  start_rank(0, "new", files_).get();
  rank_1.get();
}

TEST_F(UnauthorizedRank, WithARanksNumberIsNoDuplicate) {
  MemoryStore store;
  std::vector<std::unique_ptr<Rendezvous>> waiting;
  for (const char* secret : {"a", "b"}) {
    waiting.push_back(meet_in_store(store, {.rank = 1, .group_size = 2, .key = HmacKey(secret)}, "",
                                    Rendezvous::Users::any_job));
  }
  // The first poll that is due writes a name, and the second finds the other's.
  for (int due = 0; due < 2; ++due) {
    std::this_thread::sleep_for(waiting.back()->poll().remaining());
    for (const auto& rendezvous : waiting) EXPECT_NO_THROW(rendezvous->poll());
    EXPECT_TRUE(store.wait("gloo_rocm.claim.1", 0ms));
  }
}

TEST_F(UnauthorizedRank, ThatHasReadTheTokenCannotPassOnAFailure) {
  std::future<void> rank_0 = start_rank(0, "a", files_);
  const UniqueId id = read_unique_id(*open_store(files_, 1, kAmple));
  const auto send_notice = [&] {
    WireWriter body;
    RemoteError::mismatch("made up").write(body.put(Topic::error).put<std::uint32_t>(0));
    const Connection connection =
        connect({id.root.endpoints, Token(id.token), {Purpose::notice, 1, 0, "", body.bytes()}});
    EXPECT_TRUE(is_closed_soon(connection.socket()));
  };
  send_notice();
  Communicator comm = join(1, "a", files_);
  send_notice();
  expect_two_ranks(comm);
  rank_0.get();
}

#endif

}  // namespace
}  // namespace gloo_rocm
