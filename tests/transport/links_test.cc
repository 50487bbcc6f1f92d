#include <sys/socket.h>

#include <array>
#include <csignal>
#include <memory>

#include <gmock/gmock.h>

#include "tests/fixtures/ranks.h"
#include "tests/fixtures/reference.h"
#include "tests/fixtures/throws.h"
#include "tests/transport/connection.h"
#include "tests/transport/links.h"
#include "transport/factory.h"
#include "transport/shm/shm_links.h"

namespace gloo_rocm {
namespace {

// Ranks that map the same addresses, so that the thread sanitizer can follow their messages.
std::vector<std::unique_ptr<Links>> shm_group(int size) {
  std::vector<std::shared_ptr<Segment>> segments;
  std::vector<std::unique_ptr<ShmLinks>> links;
  for (int rank = 0; rank < size; ++rank) {
    segments.push_back(std::make_shared<Segment>(Segment::create(size), size));
    links.push_back(std::make_unique<ShmLinks>(rank, size, segments[rank]));
    for (int peer = 0; peer < rank; ++peer) {
      std::array<int, 2> ends{};
      EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
      links[rank]->add(peer, Descriptor(ends[0]), segments[peer]);
      links[peer]->add(rank, Descriptor(ends[1]), segments[rank]);
    }
  }
  return {std::make_move_iterator(links.begin()), std::make_move_iterator(links.end())};
}

// Opens each end of a connection with its own transport.
std::vector<std::unique_ptr<Links>> stream_pair(std::array<Transport, 2> kinds) {
  std::array<Descriptor, 2> ends = socket_pair();
  std::vector<std::unique_ptr<Links>> ranks(2);
  run_threads(2, [&](int rank) {
    LinkRequest request{std::move(ends[rank]), 1 - rank};
    if constexpr (GLOO_ROCM_HAS_TLS) {
      // So few records per key that every test changes keys on the way.
      if (kinds[rank] == Transport::tls) {
        request.handshake = authenticate(*Tls::load(with_secret("open sesame"), 7),
                                         request.socket.get(), as_rank(rank));
      }
    }
    const bool has_credentials = request.handshake != nullptr;
    LinkFactory factory(kinds[rank], has_credentials, rank, 2,
                        FabricChoice::make({kinds[rank], has_credentials}).fabric);
    LinkList list;
    set_up(factory, std::move(request))->attach(list);
    ranks[rank] = std::move(list.at(0));
  });
  return ranks;
}

class EveryLink : public PerTransport {
 protected:
  void SetUp() override {
    PerTransport::SetUp();
    if (IsSkipped()) return;
    ranks_ = GetParam() == Transport::shm ? shm_group(2) : stream_pair({GetParam(), GetParam()});
  }

  std::vector<std::unique_ptr<Links>> ranks_;
};
GLOO_ROCM_FOR_EACH_TRANSPORT(EveryLink);

TEST_P(EveryLink, DeliversMessagesOfAnySizeInOrder) {
  std::vector<Bytes> messages;
  for (const std::size_t edge :
       {std::size_t{1}, Cell::kInlineBytes, std::size_t{2016}, std::size_t{4064},
        std::size_t{16384}, std::size_t{131040}, ShmLinks::kMaxFragment, Segment::kArenaBytes}) {
    for (const std::size_t size : {edge - 1, edge, edge + 1}) messages.push_back(payload(size));
  }
  for (std::size_t i = 0; i < 2000; ++i) messages.push_back(payload(i * 37 % 301, i));
  run_threads(2, [&](int rank) {
    for (std::size_t i = 0; i < 2 * messages.size(); ++i) {
      const Bytes& message = messages[i % messages.size()];
      if (rank == 0) {
        send(*ranks_[0], kRank1, message);
      } else {
        const Bytes received = receive(*ranks_[1], 0, message.size(), i >= messages.size());
        ASSERT_TRUE(reference::same_elements(DataType::uint8, received, message)) << i;
      }
    }
  });
}

TEST_P(EveryLink, LosesNoWakeUpInAPingPong) {
  run_threads(2, [&](int rank) {
    const std::array peer{1 - rank};
    for (std::size_t i = 0; i < 5000; ++i) {
      if (rank == 0) send(*ranks_[rank], peer, {std::byte(i)});
      ASSERT_EQ(receive(*ranks_[rank], peer[0], 1), Bytes{std::byte(i)});
      if (rank == 1) send(*ranks_[rank], peer, {std::byte(i)});
    }
  });
}

TEST_P(EveryLink, DeliversWhatAPeerSentBeforeItLeftAndThenNamesIt) {
  send(*ranks_[0], kRank1, payload(100));
  ranks_[0].reset();
  EXPECT_EQ(receive(*ranks_[1], 0, 100), payload(100));
  EXPECT_THAT_CALL([&] { receive(*ranks_[1], 0, 1); },
                   testing::Throws<LinkError>(testing::Field(&LinkError::peer, 0)));
}

TEST_P(EveryLink, NamesAPeerThatLeftWithoutReading) {
  ranks_[1].reset();
  EXPECT_THAT_CALL([&] { send(*ranks_[0], kRank1, Bytes(32 << 20)); },
                   testing::Throws<LinkError>(testing::Field(&LinkError::peer, 1)));
}

TEST_P(EveryLink, ShowsTheLabelOfAnUnexpectedMessageEvenIfItIsShorter) {
  send(*ranks_[0], kRank1, payload(8), {7, 8, 9});
  EXPECT_THAT_CALL([&] { receive(*ranks_[1], 0, 100'000); },
                   testing::Throws<WrongLabel>(testing::Field(&WrongLabel::label, Label{7, 8, 9})));
}

TEST_P(EveryLink, RefusesAMessageOfTheWrongSize) {
  send(*ranks_[0], kRank1, payload(100));
  EXPECT_THROW(receive(*ranks_[1], 0, 50), LinkError);
}

TEST_P(EveryLink, MovesMoreThanItsBuffersHoldBothWaysAtOnce) {
  const std::array messages{payload(9'000'001, 0), payload(9'000'001, 1)};
  std::array copies{Bytes(messages[0].size()), Bytes(messages[0].size())};
  run_threads(2, [&](int rank) {
    Links& links = *ranks_[rank];
    const std::array peer{1 - rank};
    Outgoing out{messages[rank].data(), messages[rank].size()};
    Incoming in{copies[rank].data(), copies[rank].size()};
    Progress sent = Progress::none;
    Progress received = Progress::none;
    complete(
        links,
        [&] {
          if (sent != Progress::done) sent = links.send(peer, kLabel, out);
          if (received != Progress::done) received = links.receive(peer[0], kLabel, in);
          if (sent == Progress::some || received == Progress::some) return Progress::some;
          return sent == received ? sent : Progress::none;
        },
        [&](auto& events) {
          if (sent != Progress::done) links.watch_send(peer, events);
          if (received != Progress::done) links.watch_receive(peer[0], events);
        });
  });
  EXPECT_TRUE(reference::same_elements(DataType::uint8, copies[0], messages[1]));
  EXPECT_TRUE(reference::same_elements(DataType::uint8, copies[1], messages[0]));
}

TEST_P(EveryLink, RaisesNoSignalHoweverOftenItWritesToAPeerThatLeft) {
  ranks_[1].reset();
  for (int attempt = 0; attempt < 3; ++attempt) {
    EXPECT_THROW(send(*ranks_[0], kRank1, Bytes(32 << 20)), LinkError);
  }
  sigset_t signals{};
  ::pthread_sigmask(SIG_BLOCK, nullptr, &signals);
  EXPECT_EQ(::sigismember(&signals, SIGPIPE), 0) << "it is still blocked";
}

// The engine attaches one traffic's links while a rail's thread drives another's.
TEST(UvStream, TwoTrafficsOfARailMayHaveAThreadEach) {
  if (!GLOO_ROCM_HAS_UV) GTEST_SKIP() << "libuv is not built in";
  std::array<Descriptor, 2> ends = socket_pair();
  LinkFactory factory(Transport::uv, false, 0, 2);
  std::array<LinkList, 2> lists;
  for (const int traffic : {0, 1}) {
    factory.start({.socket = std::move(ends[traffic]), .peer = 1, .traffic = traffic, .rail = 1})
        ->attach(lists[traffic]);
  }
  run_threads(2, [&](int traffic) {
    for (std::size_t i = 0; i < 5000; ++i) {
      send(*lists[traffic].at(0), kRank1, {std::byte(i)});
      ASSERT_EQ(receive(*lists[traffic].at(0), 1, 1), Bytes{std::byte(i)});
    }
  });
}

TEST(UvStream, SpeaksTheWireFormatOfTcp) {
  if (!GLOO_ROCM_HAS_UV) GTEST_SKIP() << "libuv is not built in";
  const auto ranks = stream_pair({Transport::uv, Transport::tcp});
  run_threads(2, [&](int rank) {
    for (const std::size_t size : {0, 5, 3'000'001}) {
      if (rank == 0) send(*ranks[0], kRank1, payload(size));
      EXPECT_TRUE(receive(*ranks[rank], 1 - rank, size) == payload(size));
      if (rank == 1) send(*ranks[1], std::array{0}, payload(size));
    }
  });
}

TEST(ShmLinks, LendsOneCopyToAllReadersAndKeepsItUntilTheLastHasDone) {
  const auto ranks = shm_group(3);
  const std::array readers{1, 2};
  const Bytes lent = payload(1000);
  send(*ranks[0], readers, lent);
  Incoming loan{nullptr, lent.size(), true};
  ASSERT_EQ(ranks[1]->receive(0, kLabel, loan), Progress::done);
  EXPECT_EQ(receive(*ranks[2], 0, lent.size()), lent);

  // Rank 2 keeps reading, but the arena fills up behind rank 1's loan.
  const Bytes large = payload(2 * Segment::kArenaBytes);
  Bytes copy(large.size());
  Outgoing out{large.data(), large.size()};
  Incoming in{copy.data(), copy.size()};
  const auto pump = [&] {
    while (ranks[0]->send(std::array{2}, kLabel, out) == Progress::some)
      ranks[2]->receive(0, kLabel, in);
  };
  pump();
  EXPECT_LT(out.position, Segment::kArenaBytes);
  EXPECT_THAT(ranks[0]->awaited_readers(readers), testing::ElementsAre(1));
  EXPECT_EQ(Bytes(loan.loan, loan.loan + lent.size()), lent);

  ranks[1]->end_loan(0);
  pump();
  EXPECT_EQ(ranks[2]->receive(0, kLabel, in), Progress::done);
  EXPECT_TRUE(reference::same_elements(DataType::uint8, copy, large));
}

}  // namespace
}  // namespace gloo_rocm
