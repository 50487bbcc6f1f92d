// What a TLS connection shows and withstands on the wire.

#include <map>

#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"
#include "tests/transport/connection.h"
#include "transport/links.h"

namespace gloo_rocm {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string kSecret = "correct horse battery staple";
const std::string kText = "the gradients of a confidential model";

std::size_t write(SocketStream& stream, std::string text) {
  return stream.write({{iovec{text.data(), text.size()}}});
}

std::string read(SocketStream& stream, std::size_t size) {
  std::string text(size, '\0');
  for (IoVectors rest{{iovec{text.data(), size}}}; rest.size() > 0;) {
    const std::size_t count = stream.read(rest);
    if (count == 0) wait_until_ready(stream.socket(), POLLIN, in_a_minute());
    rest.skip(count);
  }
  return text;
}

// Two ranks that have done the TLS handshake through a relay, which has recorded every byte.
class Wiretap : public testing::Test {
 protected:
  Wiretap() {
    std::array<Descriptor, 2> ends;
    for (const int rank : {0, 1}) {
      auto [near, far] = socket_pair();
      ends[rank] = std::move(near);
      taps_[rank] = std::move(far);
    }
    const std::jthread relay([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        for (const int rank : {0, 1}) deliver(1 - rank, overhear(rank));
      }
    });
    run_threads(2, [&](int rank) {
      streams_[rank] = encrypt(*Tls::load(with_secret(kSecret)), rank, std::move(ends[rank]));
    });
  }

  std::string overhear(int rank) {
    std::string bytes;
    receive_up_to(taps_[rank].get(), bytes, 1 << 20);
    heard_[rank] += bytes;
    return bytes;
  }

  void deliver(int rank, const std::string& bytes) {
    send_all(taps_[rank].get(), bytes, in_a_minute());
  }

  // What rank 1 puts on the wire for kText.
  std::string record() {
    EXPECT_EQ(write(*streams_[1], kText), kText.size());
    wait_until_ready(taps_[1].get(), POLLIN, in_a_minute());
    return overhear(1);
  }

  std::array<Descriptor, 2> taps_;
  std::array<std::string, 2> heard_;
  std::array<std::unique_ptr<SocketStream>, 2> streams_;
};

TEST_F(Wiretap, ShowsNeitherTheDataNorTheSecret) {
  deliver(0, record());
  EXPECT_EQ(read(*streams_[0], kText.size()), kText);
  EXPECT_THAT(heard_[0] + heard_[1],
              testing::AllOf(Not(HasSubstr("gradients")), Not(HasSubstr("horse"))));
}

// The layout is that of RFC 8446, section 4.1.3.
TEST_F(Wiretap, ShowsTls13WithAPreSharedKeyAndAKeyExchange) {
  const auto* hello = reinterpret_cast<const unsigned char*>(heard_[0].data()) + 5;
  ASSERT_EQ(hello[0], 2) << "not a ServerHello";
  const auto number = [](const unsigned char* at) { return at[0] * 256 + at[1]; };
  const unsigned char* list = hello + 38 + 1 + hello[38] + 3;
  std::map<int, int> extensions;  // Each one's first two bytes.
  for (const unsigned char* at = list + 2; at < list + 2 + number(list); at += 4 + number(at + 2)) {
    extensions[number(at)] = number(at + 4);
  }
  constexpr int kPreSharedKey = 41;
  constexpr int kVersion = 43;
  constexpr int kKeyShare = 51;
  EXPECT_EQ(extensions[kVersion], 0x0304);
  EXPECT_TRUE(extensions.contains(kPreSharedKey));
  EXPECT_TRUE(extensions.contains(kKeyShare)) << "no forward secrecy";
}

TEST_F(Wiretap, AFlippedBitIsAnError) {
  std::string bytes = record();
  bytes[10] ^= 1;
  deliver(0, bytes);
  EXPECT_THAT_CALL([&] { read(*streams_[0], kText.size()); },
                   throws_saying<LinkError>("TLS rejects"));
}

TEST_F(Wiretap, AReplayedRecordIsAnError) {
  const std::string bytes = record();
  deliver(0, bytes);
  EXPECT_EQ(read(*streams_[0], kText.size()), kText);
  deliver(0, bytes);
  EXPECT_THAT_CALL([&] { read(*streams_[0], kText.size()); },
                   throws_saying<LinkError>("TLS rejects"));
}

TEST_F(Wiretap, ARecordThatIsCutShortIsAPeerThatDied) {
  deliver(0, record().substr(0, 20));
  taps_[0] = {};
  EXPECT_THAT_CALL([&] { read(*streams_[0], kText.size()); },
                   throws_saying<LinkError>(kPeerIsGone));
}

TEST(TlsHandshake, FailsIfTheEndsMeanDifferentConnections) {
  const std::array<Descriptor, 2> ends = socket_pair();
  const std::unique_ptr<Tls> tls = Tls::load(with_secret(kSecret));
  run_threads(2, [&](int rank) {
    if (rank == 0) return void(authenticate(*tls, ends[0].get(), as_rank(0, "from 1 to 0")));
    EXPECT_THAT_CALL([&] { authenticate(*tls, ends[1].get(), as_rank(1, "from 1 to 2")); },
                     throws_saying<AuthenticationError>("leads somewhere else"));
  });
}

// The handshake runs on the event loop, which all communicators of a process need.
TEST(TlsHandshake, WaitsForRoomInItsSocketWithoutBlockingAndLosesNothing) {
  std::array<int, 2> pair{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair.data()), 0);
  const std::array ends{Descriptor(pair[0]), Descriptor(pair[1])};
  std::size_t filled = 0;
  while (::send(pair[1], "x", 1, 0) == 1) ++filled;
  const std::unique_ptr<Tls> tls = Tls::load(with_secret(kSecret));
  const std::unique_ptr<TlsHandshake> client = tls->authenticate(pair[1], as_rank(1));
  EXPECT_FALSE(client->advance());
  EXPECT_EQ(client->event().events, POLLOUT);

  std::string filler;
  ASSERT_TRUE(receive_up_to(pair[0], filler, filled));
  run_threads(2, [&](int rank) {
    if (rank == 0) return void(authenticate(*tls, pair[0], as_rank(0)));
    while (!client->advance()) wait_until_ready(pair[1], client->event().events, in_a_minute());
  });
}

TEST(TlsHandshake, DoesNotFallBackWhenTheOtherEndIsPlainOrSilent) {
  const std::unique_ptr<Tls> tls = Tls::load(with_secret(kSecret));
  for (const int rank : {0, 1}) {
    const std::array<Descriptor, 2> ends = socket_pair();
    const Deadline soon = Deadline::after(std::chrono::milliseconds(20));
    EXPECT_THAT_CALL([&] { authenticate(*tls, ends[0].get(), as_rank(rank), soon); },
                     throws_saying<ConnectionError>("no answer in time"));
    send_all(ends[1].get(), kText, in_a_minute());
    EXPECT_THAT_CALL([&] { authenticate(*tls, ends[0].get(), as_rank(rank)); },
                     throws_saying<AuthenticationError>("TLS between", "failed"));
  }
}

}  // namespace
}  // namespace gloo_rocm
