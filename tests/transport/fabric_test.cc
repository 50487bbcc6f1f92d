// What only links over libfabric do. links_test.cc has what they share with the other transports.

#include <dlfcn.h>

#include <csignal>
#include <numeric>
#include <random>

#include <gmock/gmock.h>

#include "tests/fixtures/child_process.h"
#include "tests/fixtures/eventually.h"
#include "tests/fixtures/process.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"
#include "tests/transport/connection.h"
#include "tests/transport/links.h"
#include "transport/fabric/fabric_links.h"

namespace gloo_rocm {
namespace {

using testing::HasSubstr;
using LinkPair = std::array<std::unique_ptr<Links>, 2>;

std::vector<Card> usable_cards() {
  std::vector<Card> cards = list_rdma_cards();
  return cards.empty() ? list_tcp_cards() : cards;
}

// Memory that stands in for a GPU's ring.
struct TestRing {
  explicit TestRing(Bytes contents) : bytes(std::move(contents)) {}

  Bytes bytes;
  std::shared_ptr<StagingRing> ring = std::make_shared<StagingRing>(bytes.data(), bytes.size());
};

// Two ranks, each with an endpoint that all its links share.
class FabricLinksTest : public testing::TestWithParam<Transport> {
 protected:
  void use(int rank, std::vector<Card> cards) {
    fabrics_[rank] = std::make_shared<Fabric>(std::move(cards));
    fabrics_[rank]->place({.local_rank = rank, .local_size = 2, .rank_in_process = rank});
  }

  LinkPair link(Transport transport = Transport::fabric) {
    std::array<Descriptor, 2> ends = socket_pair();
    for (const int rank : {0, 1}) {
      if (!fabrics_[rank]) use(rank, usable_cards());
    }
    LinkPair pair;
    run_threads(2, [&](int rank) {
      LinkFactory factory(transport, false, rank, 2, fabrics_[rank]);
      try {
        const auto made =
            set_up(factory, {.socket = std::move(ends[rank]), .peer = 1 - rank, .has_rdma = true});
        outcomes_[rank] = made->describe();
        LinkList list;
        made->attach(list);
        pair[rank] = std::move(list.at(0));
      } catch (const LinkError& error) {
        outcomes_[rank] = error.what();
      }
    });
    return pair;
  }

  // Returns the message as it is when both ends are done.
  static Outgoing transfer(const LinkPair& pair, Outgoing out, Incoming in) {
    run_threads(2, [&](int rank) {
      Links& links = *pair[rank];
      complete(
          links,
          [&] {
            return rank == 0 ? links.send(kRank1, kLabel, out) : links.receive(0, kLabel, in);
          },
          [&](auto& events) { links.watch_receive(1 - rank, events); });
    });
    return out;
  }

  static void expect_to_carry(const LinkPair& pair, std::size_t size) {
    const Bytes sent = payload(size);
    Bytes received(size);
    transfer(pair, {sent.data(), size}, {received.data(), size});
    EXPECT_TRUE(received == sent) << size << " bytes";
  }

  std::array<std::shared_ptr<Fabric>, 2> fabrics_;
  std::array<std::string, 2> outcomes_;
};
INSTANTIATE_TEST_SUITE_P(, FabricLinksTest, testing::Values(Transport::fabric),
                         [](const auto& test) { return std::string(to_string(test.param)); });

TEST_P(FabricLinksTest, MessagesFitEverySizeOfBuffer) {
  const LinkPair pair = link();
  for (const FabricBuffers::SizeClass& size_class : FabricBuffers::kClasses) {
    const std::size_t most = size_class.bytes - sizeof(FabricHeader);
    for (const std::size_t size : {most - 1, most, most + 1}) expect_to_carry(pair, size);
  }
}

TEST_P(FabricLinksTest, LinksThatNobodyReadsTakeOnlyTheirWindowAndHoldUpNoOther) {
  std::vector<LinkPair> unread(8);
  std::vector<Bytes> messages;
  std::vector<Outgoing> sends;
  for (LinkPair& pair : unread) {
    pair = link();
    const Bytes& message = messages.emplace_back(payload(2 * FabricStream::kWindow, sends.size()));
    Outgoing& out = sends.emplace_back(Outgoing{message.data(), message.size()});
    ASSERT_TRUE(eventually([&] {
      pair[0]->send(kRank1, kLabel, out);
      return out.position >= FabricStream::kWindow - 4096;
    }));
  }
  EXPECT_EQ(endpoint_threads(), 2);
  expect_to_carry(link(), 5'000'000);

  for (std::size_t i = 0; i < unread.size(); ++i) {
    EXPECT_EQ(unread[i][0]->send(kRank1, kLabel, sends[i]), Progress::none);
    EXPECT_LT(sends[i].position, FabricStream::kWindow + FabricBuffers::kClasses.back().bytes);
    Bytes received(messages[i].size());
    transfer(unread[i], sends[i], {received.data(), received.size()});
    EXPECT_TRUE(received == messages[i]) << i;
  }
}

TEST_P(FabricLinksTest, LoansLeaveBuffersForTheSends) {
  const Bytes message = payload(300'000);
  std::vector<LinkPair> pairs(12);
  std::vector<const std::byte*> kept;
  std::vector copies(pairs.size(), Bytes(message.size()));
  for (LinkPair& pair : pairs) {
    pair = link();
    send(*pair[0], kRank1, message);
    Incoming in{copies[kept.size()].data(), message.size(), /*may_borrow=*/true};
    ASSERT_TRUE(eventually([&] { return pair[1]->receive(0, kLabel, in) == Progress::done; }));
    kept.push_back(in.loan != nullptr ? in.loan : in.data);
  }
  EXPECT_NE(kept.front(), copies.front().data()) << "nothing was lent";
  EXPECT_EQ(kept.back(), copies.back().data()) << "everything was lent";
  expect_to_carry(link(), 5'000'000);
  for (const std::byte* data : kept) EXPECT_TRUE(std::equal(message.begin(), message.end(), data));
}

TEST_P(FabricLinksTest, RingsAreSentAndReceivedInPlace) {
  const LinkPair pair = link();
  TestRing from(payload(3'000'000));
  TestRing to{Bytes(from.bytes.size())};
  constexpr std::size_t kHalf = 1'500'000;
  for (const std::size_t start : {kHalf, std::size_t{0}}) {
    const Outgoing out = transfer(pair, {&from.bytes[start], kHalf, from.ring.get()},
                                  {&to.bytes[start], kHalf, false, to.ring.get()});
    EXPECT_EQ(out.position, 0) << "it has been copied";
  }
  EXPECT_TRUE(to.bytes == from.bytes);
  EXPECT_EQ(from.ring.use_count() + to.ring.use_count(), 2);
}

TEST_P(FabricLinksTest, ARingGoesInFragmentsToAReceiverThatHasNone) {
  const LinkPair pair = link();
  const TestRing from(payload(1'000'000));
  for (int round = 0; round < 2; ++round) {
    Bytes received(from.bytes.size());
    transfer(pair, {from.bytes.data(), received.size(), from.ring.get()},
             {received.data(), received.size()});
    EXPECT_TRUE(received == from.bytes);
  }
}

TEST_P(FabricLinksTest, AFailureTakesARingBackFromTheCardAndRetiresTheEndpoint) {
  const LinkPair pair = link();
  const TestRing from(payload(100'000));
  TestRing to(Bytes(100'000));
  Outgoing out{from.bytes.data(), from.bytes.size(), from.ring.get()};
  Incoming in{to.bytes.data(), to.bytes.size(), false, to.ring.get()};
  ASSERT_EQ(pair[0]->send(kRank1, kLabel, out), Progress::some);
  ASSERT_TRUE(eventually([&] { return pair[1]->receive(0, kLabel, in) == Progress::some; }));
  EXPECT_EQ(to.ring.use_count(), 2);

  pair[1]->abandon();
  EXPECT_TRUE(eventually([&] { return to.ring.use_count() == 1; }));
  const LinkPair next = link();
  EXPECT_EQ(endpoint_threads(), 3);
  expect_to_carry(next, 1'000'000);
}

// libfabric 1.17 would crash. The sender fills its socket, and is then as good as stopped.
TEST_P(FabricLinksTest, AnEndpointClosesInTheMiddleOfATransfer) {
  LinkPair pair = link();
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int bytes = 16 << 10;
    ::setsockopt(std::stoi(entry.path().filename()), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
  }
  SharedEndpoint& sender = static_cast<FabricLinks&>(*pair[0]).endpoint();
  const Bytes message = payload(500'000);
  Outgoing out{.data = message.data(), .size = message.size(), .is_flushed_later = true};
  pair[0]->send(kRank1, kLabel, out);
  {
    const SharedEndpoint::Lock stopped(sender);
    for (int step = 0; step < 3; ++step) {
      sender.poll();
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    pair[1].reset();
  }
  EXPECT_THROW(receive(*pair[0], 1, 1), LinkError);
}

TEST_P(FabricLinksTest, AProviderWithoutADescriptorIsPolledOnlyForThoseWhoWait) {
  std::vector<Card> cards = usable_cards();
  for (Card& card : cards) card.can_wake = false;
  for (const int rank : {0, 1}) use(rank, cards);
  const LinkPair pair = link();
  for (const std::size_t size : {0, 8, 100'000, 5'000'000}) expect_to_carry(pair, size);

  // The sender asks what has arrived only after the receiver has stopped polling.
  const Bytes message = payload(300'000);
  Outgoing out{.data = message.data(), .size = message.size(), .is_flushed_later = true};
  ASSERT_EQ(pair[0]->send(kRank1, kLabel, out), Progress::done);
  EXPECT_TRUE(receive(*pair[1], 0, message.size()) == message);

  const auto wake_ups = [] {
    std::size_t count = 0;
    for_each_library_thread(
        [&](const auto& task) { count += status_of("voluntary_ctxt_switches:", task / "status"); });
    return count;
  };
  EXPECT_TRUE(eventually([&] {
    const std::size_t before = wake_ups();
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return wake_ups() == before;
  }));
  EXPECT_TRUE(eventually([&] { return pair[0]->flush(); }));
}

TEST_P(FabricLinksTest, BothRanksLearnWhyTheSetUpHasFailedAndMayGoOnOverTcp) {
  std::vector<Card> cards = usable_cards();
  for (Card& card : cards) card.provider = "another";
  use(1, cards);
  const auto says_why = HasSubstr("the provider is another, but the peer's is ");
  EXPECT_FALSE(link()[0]);
  EXPECT_THAT(outcomes_,
              testing::Each(testing::AllOf(testing::StartsWith("libfabric failed on"), says_why)));
  for (int round = 0; round < 2; ++round) {
    expect_to_carry(link(Transport::automatic), 100'000);
    EXPECT_THAT(outcomes_, testing::Each(testing::AllOf(HasSubstr("over TCP, because"), says_why)));
  }
}

class FabricOverTcp : public FabricLinksTest {
 protected:
  void SetUp() override {
    const std::vector<Card> cards = list_tcp_cards();
    if (cards.empty()) GTEST_SKIP() << "libfabric's provider tcp is not available";
    for (const int rank : {0, 1}) use(rank, cards);
  }
};

// Until then the data may be in the sender's kernel alone, where an exit can destroy it.
TEST_F(FabricOverTcp, EvenASmallCollectiveWaitsUntilThePeerHasIt) {
  const LinkPair pair = link();
  const Bytes message = payload(8);
  Outgoing out{.data = message.data(), .size = message.size(), .is_flushed_later = true};
  {
    const SharedEndpoint::Lock stopped(static_cast<FabricLinks&>(*pair[1]).endpoint());
    ASSERT_EQ(pair[0]->send(kRank1, kLabel, out), Progress::done);
    for (int attempt = 0; attempt < 100; ++attempt) ASSERT_FALSE(pair[0]->flush());
  }
  EXPECT_TRUE(eventually([&] { return pair[0]->flush(); }));
  EXPECT_EQ(receive(*pair[1], 0, message.size()), message);
}

// The receiver's lock stands for a rank that computes right after its call.
TEST_F(FabricOverTcp, AReceiveThatIsDoneHasSentItsReceipt) {
  const LinkPair pair = link();
  for (const std::size_t size : {0, 8, 40'000}) {
    const Bytes message = payload(size);
    Outgoing out{.data = message.data(), .size = size, .is_flushed_later = true};
    ASSERT_EQ(pair[0]->send(kRank1, kLabel, out), Progress::done);
    EXPECT_TRUE(receive(*pair[1], 0, size) == message);
    const SharedEndpoint::Lock computing(static_cast<FabricLinks&>(*pair[1]).endpoint());
    EXPECT_TRUE(eventually([&] { return pair[0]->flush(); })) << size;
  }
}

// A stream that is linked to itself, and is given its fragments by hand.
class FabricStreamTest : public testing::Test {
 protected:
  FabricStreamTest() {
    const std::vector<Card> cards = usable_cards();
    endpoint_ = SharedEndpoint::acquire(
        cards.front().is_rdma ? cards.front()
                              : *std::ranges::find(cards, "127.0.0.1", &Card::address),
        0);
    EXPECT_TRUE(eventually([this] {
      const SharedEndpoint::Lock lock(*endpoint_);
      return endpoint_->is_open();
    }));
    link_.emplace(endpoint_, 1);
    lock_.emplace(*endpoint_);
    link_->stream.connect(endpoint_->address(), 0);
  }

  // Fragment `index` of a link whose fragments all have this payload.
  bool deliver(std::uint64_t index, std::uint64_t shift = 0) {
    FabricHeader header{};
    header.label[0] = index;
    header.position = index * (payload_.size() + 256) + shift;
    return link_->stream.on_message(header, payload_) != nullptr;
  }

  const Bytes payload_ = payload(744);
  std::shared_ptr<SharedEndpoint> endpoint_;
  std::optional<FabricLink> link_;
  std::optional<SharedEndpoint::Lock> lock_;
};

TEST_F(FabricStreamTest, PutsFragmentsInOrderHoweverTheyComplete) {
  std::vector<std::uint64_t> order(1000);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937_64(GTEST_FLAG_GET(random_seed)));
  std::uint64_t expected = 0;
  for (const std::uint64_t index : order) {
    ASSERT_TRUE(deliver(index));
    while (link_->stream.next() != nullptr)
      ASSERT_EQ(link_->stream.take().mapped().header.label[0], expected++);
  }
  EXPECT_EQ(expected, order.size());
}

TEST_F(FabricStreamTest, RefusesFragmentsThatRepeatOverlapOrLieBeyondTheWindow) {
  ASSERT_TRUE(deliver(0) && deliver(5));
  EXPECT_FALSE(deliver(0));
  EXPECT_FALSE(deliver(5));
  EXPECT_FALSE(deliver(4, 1));
  EXPECT_FALSE(deliver(5, 999));
  EXPECT_FALSE(deliver(0, FabricStream::kWindow));
  EXPECT_EQ(link_->stream.error(), "a fragment is out of place");
}

bool is_libfabric_loaded() {
  return ::dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD) != nullptr;
}

std::vector<sighandler_t> signal_handlers() {
  std::vector<sighandler_t> handlers;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action{};
    ::sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

TEST(Libfabric, IsLoadedAtItsFirstUseAndLeavesTheSignalHandlersAlone) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // Runs it in a new process.
  const auto check = [] {
    std::signal(SIGINT, [](int /*number*/) {});
    const std::vector<sighandler_t> before = signal_handlers();
    // The ranks are on loopback, so not even a host with a card has a use for it.
    run_ranks(2, {.transport = Transport::automatic}, [](Communicator& comm) { comm.barrier(); });
    if (is_libfabric_loaded()) return 1;
    run_ranks(2, {.transport = Transport::fabric}, [](Communicator& comm) { comm.barrier(); });
    return !is_libfabric_loaded() ? 2 : signal_handlers() != before ? 3 : 0;
  };
  EXPECT_EXIT(::_exit(check()), testing::ExitedWithCode(0), "");
}

// This handler is registered first, so it runs after the library's.
TEST(Libfabric, ServesCallsInALateExitHandlerWithoutTheEndpointsThreads) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  static std::array<std::optional<Communicator>, 2> comms;
  const auto sum_at_exit = [] {
    const bool have_ended = eventually([] { return endpoint_threads() == 0; });
    std::array<std::vector<int>, 2> data{std::vector(500'000, 1), std::vector(500'000, 2)};
    run_threads(2, [&](int rank) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50 * rank));  // The first would sleep.
      comms[rank]->allreduce(std::span(data[rank]));
    });
    ::_exit(have_ended && data[0] == std::vector(500'000, 3) ? 0 : 1);
  };
  const auto start_and_exit = [&] {
    std::atexit(sum_at_exit);
    {
      const TemporaryDirectory directory;
      run_threads(2, [&](int rank) {
        comms[rank].emplace(place(rank, 2, directory, {.transport = Transport::fabric}));
      });
    }
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): no other thread exits.
  };
  EXPECT_EXIT(start_and_exit(), testing::ExitedWithCode(0), "");
}

TEST_P(FabricLinksTest, AForkedChildMakesItsOwnLinksOrIsToldThatRdmaCannotBeInherited) {
  const bool has_rdma = usable_cards().front().is_rdma;
  ChildProcess child([&] {
    if (!has_rdma) return expect_to_carry(link(), 100'000);
    EXPECT_THAT(FabricChoice::make({}).why_not, HasSubstr("forked"));
  });
  EXPECT_TRUE(child.succeeds());
}

TEST(Libfabric, ACardThatIsNamedMustExist) {
  const TemporaryDirectory directory;
  for (const Transport transport : {Transport::automatic, Transport::fabric}) {
    const Options options = place(0, 2, directory, {.transport = transport, .cards = "mxl5_0"});
    EXPECT_THAT_CALL([&] { Communicator{options}; },
                     throws_saying("Options::cards=mxl5_0 matches no card. This host has: "));
  }
}

}  // namespace
}  // namespace gloo_rocm
