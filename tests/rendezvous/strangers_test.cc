// Whole jobs, and those who come to their ports without belonging there.

#include <sys/resource.h>

#include <array>
#include <future>

#include "rendezvous/application.h"
#include "rendezvous/claim.h"
#include "rendezvous/invitation.h"
#include "rendezvous/visit.h"
#include "tests/rendezvous/stores/store_fixtures.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

void expect_two_ranks(Communicator& comm) {
  int total = comm.rank() + 1;
  comm.allreduce({&total, 1});
  EXPECT_EQ(total, 3);
}

Invitation read_invitation(Store& store) {
  EXPECT_TRUE(store.wait(kInvitationKey, kAmple));
  return Invitation::decode(store.get(kInvitationKey));
}

// Returns once every port has got through its share, and leaves the connections open.
std::vector<Descriptor> flood(const std::vector<Endpoint>& ports) {
  const std::array<std::string, 5> kinds{"", "\x08", WireWriter().put<std::uint32_t>(60).bytes(),
                                         "\xff\xff\xff\xff", WireWriter().put("junk").bytes()};
  std::vector<Descriptor> strangers;
  for (const Endpoint& port : ports) {
    for (std::size_t index = 0; index < 250; ++index) {
      strangers.push_back(connect_to(port, ample()));
      const std::string& bytes = kinds[index % kinds.size()];
      // It may have been dropped already.
      ::send(strangers.back().get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      // Some kernels queue no more than 128.
      if (index % 50 == 49) wait_until_ready(strangers.back().get(), POLLRDHUP, ample());
    }
  }
  return strangers;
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
  const Member host =
      read_invitation(*open_store(port.url(), 1, kAmple, {JobKey::of_secret(*settings.secret)}))
          .host;
  std::vector<Endpoint> doors{host.endpoints.front()};
  if (!host.local_name.empty()) doors.push_back(Endpoint::local(host.local_name));

  const auto start = Clock::now();
  const std::vector<Descriptor> at_the_store = flood({port.endpoint()});
  std::vector<Descriptor> at_the_doors = flood(doors);
  Communicator comm(place(1, 2, unused, settings));
  expect_two_ranks(comm);
  comm.barrier();
  at_the_doors.clear();
  at_the_doors = flood(doors);
  expect_two_ranks(comm);
  EXPECT_LT(Clock::now() - start, 5s);
  EXPECT_TRUE(rank_0.succeeds());
}

#if GLOO_ROCM_HAS_TLS

class Outsider : public testing::Test {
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

TEST_F(Outsider, WithAnotherSecretIsToldSoAndTheJobGoesOn) {
  for (const StoreUrl& store : {files_, StoreUrl(port_.url())}) {
    for (const auto& [ours, theirs] : {std::pair{"a", "b"}, {"a", ""}, {"", "b"}}) {
      std::future<void> rank_0 = start_rank(0, ours, store);
      const std::string other = theirs;
      EXPECT_THAT([&] { join(1, other, store); },
                  throws_saying<MismatchError>("different secrets"));
      start_rank(1, ours, store).get();
      rank_0.get();
    }
  }
}

TEST_F(Outsider, ThatIsAnotherJobsRank0DoesNotUseTheStoreOnItsPort) {
  std::future<void> rank_0 = start_rank(0, "a", port_.url());
  read_invitation(*open_store(port_.url(), 1, kAmple, {JobKey::of_secret("a")}));
  EXPECT_THAT([&] { join(0, "b", port_.url()); },
              throws_saying<MismatchError>("different secrets"));
  start_rank(1, "a", port_.url()).get();
  rank_0.get();
}

TEST_F(Outsider, IsMentionedWhenItsRankNeverComes) {
  auto outsider = in_background([&] { join(1, "b", files_); });
  EXPECT_THAT([&] { join(0, "a", files_, 1s); },
              throws_saying<TimeoutError>("rank 1 did not arrive", "different secrets"));
  EXPECT_THROW(outsider.get(), MismatchError);
}

TEST_F(Outsider, ThatHasDiedLeavesAnInvitationThatDoesNoHarm) {
  ChildProcess killed([&] { join(0, "old", files_); });
  read_invitation(*open_store(files_, 1, kAmple));
  killed.kill();
  EXPECT_THAT([&] { join(1, "new", files_, 50ms); }, throws_saying<TimeoutError>("leads nowhere"));
  std::future<void> rank_1 = start_rank(1, "new", files_);
  start_rank(0, "new", files_).get();
  rank_1.get();
}

TEST_F(Outsider, ThatClaimsARanksNumberIsNoRival) {
  MemoryStore store;
  Claim ours(store, {1, 2, {}, "", Seal("a")});
  Claim theirs(store, {1, 2, {}, "", Seal("b")});
  std::this_thread::sleep_for(theirs.time_to_check());
  ours.check();
  theirs.check();
  std::this_thread::sleep_for(theirs.time_to_check());
  EXPECT_NO_THROW(ours.check());
  EXPECT_NO_THROW(theirs.check());
}

TEST_F(Outsider, ThatHasReadTheTokenCannotPassOnAFailure) {
  std::future<void> rank_0 = start_rank(0, "a", files_);
  const Invitation invitation = read_invitation(*open_store(files_, 1, kAmple));
  const auto send_notice = [&] {
    WireWriter body;
    Failure(Failure::Kind::mismatch, "made up").write(body.put("").put(1));
    const Descriptor socket = Visit(invitation.host.endpoints,
                                    {Token(invitation.token), Purpose::notice, 1, 0, body.bytes()})
                                  .finish(ample());
    wait_until_ready(socket.get(), POLLRDHUP, ample());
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
