#include <sys/socket.h>

#include <array>
#include <memory>

#include <gmock/gmock.h>

#include "support/socket.h"
#include "tests/ranks.h"
#include "tests/reference.h"
#include "transport/shm/shm_links.h"
#include "transport/tcp/tcp_links.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;
using namespace std::chrono_literals;

constexpr Label kLabel{1, 2, 3};
constexpr std::array kRank1{1};

Bytes payload(std::size_t size, std::uint64_t seed = 0) {
  return reference::random_elements(DataType::uint8, size, size + seed);
}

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

std::vector<std::unique_ptr<Links>> tcp_pair() {
  const Descriptor listener = listen_on(Endpoint::parse("127.0.0.1", 0).value());
  auto first = std::make_unique<TcpLinks>(2);
  auto second = std::make_unique<TcpLinks>(2);
  first->add(1, connect_to(Endpoint::of_socket(listener.get()), Deadline::after(1min)));
  wait_until_ready(listener.get(), POLLIN, Deadline::after(1min));
  second->add(0, accept_waiting(listener.get()));
  std::vector<std::unique_ptr<Links>> links;
  links.push_back(std::move(first));
  links.push_back(std::move(second));
  return links;
}

// Sleeps at every chance and never spins, so a lost wake-up ends in the deadline.
template <class Try, class Watch>
void complete(Links& links, Try attempt, Watch watch) {
  for (Progress progress = attempt(); progress != Progress::done;) {
    links.wake_peers();
    std::vector<pollfd> events;
    watch(events);
    progress = attempt();
    if (progress == Progress::none && !wait_for(events, Deadline::after(20s)))
      throw Error("asleep");
    links.unwatch(events);
  }
  links.wake_peers();
}

void send(Links& links, std::span<const int> peers, const Bytes& bytes,
          const Label& label = kLabel) {
  Outgoing message{bytes.data(), bytes.size()};
  complete(
      links, [&] { return links.send(peers, label, message); },
      [&](auto& events) { links.watch_send(peers, events); });
}

Bytes receive(Links& links, int peer, std::size_t size, bool may_borrow = false) {
  Bytes bytes(size);
  Incoming message{bytes.data(), size, may_borrow};
  complete(
      links, [&] { return links.receive(peer, kLabel, message); },
      [&](auto& events) { links.watch_receive(peer, events); });
  if (message.loan != nullptr) {
    std::copy_n(message.loan, size, bytes.data());
    links.give_back(peer);
    links.wake_peers();
  }
  return bytes;
}

class EveryLink : public PerTransport {
 protected:
  std::vector<std::unique_ptr<Links>> ranks_ =
      GetParam() == Transport::shm ? shm_group(2) : tcp_pair();
};
GLOO_ROCM_FOR_EACH_TRANSPORT(EveryLink);

TEST_P(EveryLink, DeliversMessagesOfAnySizeInOrder) {
  std::vector<Bytes> messages;
  for (const std::size_t edge : {std::size_t{1}, Cell::kInlineBytes, std::size_t{2016},
                                 std::size_t{4064}, ShmLinks::kMaxFragment, Segment::kArenaBytes}) {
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
  EXPECT_THAT([&] { receive(*ranks_[1], 0, 1); },
              testing::Throws<LinkError>(testing::Field(&LinkError::peer, 0)));
}

TEST_P(EveryLink, NamesAPeerThatLeftWithoutReading) {
  ranks_[1].reset();
  EXPECT_THAT([&] { send(*ranks_[0], kRank1, Bytes(32 << 20)); },
              testing::Throws<LinkError>(testing::Field(&LinkError::peer, 1)));
}

TEST_P(EveryLink, ShowsTheLabelOfAnUnexpectedMessageEvenIfItIsShorter) {
  send(*ranks_[0], kRank1, payload(8), {7, 8, 9});
  EXPECT_THAT([&] { receive(*ranks_[1], 0, 100'000); },
              testing::Throws<WrongLabel>(testing::Field(&WrongLabel::label, Label{7, 8, 9})));
}

TEST_P(EveryLink, RefusesAMessageOfTheWrongSize) {
  send(*ranks_[0], kRank1, payload(100));
  EXPECT_THROW(receive(*ranks_[1], 0, 50), LinkError);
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
  EXPECT_THAT(ranks[0]->holding_up(readers), testing::ElementsAre(1));
  EXPECT_EQ(Bytes(loan.loan, loan.loan + lent.size()), lent);

  ranks[1]->give_back(0);
  pump();
  EXPECT_EQ(ranks[2]->receive(0, kLabel, in), Progress::done);
  EXPECT_TRUE(reference::same_elements(DataType::uint8, copy, large));
}

}  // namespace
}  // namespace gloo_rocm
