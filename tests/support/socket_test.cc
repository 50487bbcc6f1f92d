// Deadlines, endpoints, sockets and the messages that travel over them.
#include "support/socket.h"

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>

#include <future>

#include "support/host.h"
#include "support/wire.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

Deadline ample() {
  return Deadline::after(60s);
}

Endpoint loopback() {
  return Endpoint::parse("127.0.0.1", 0).value();
}

struct SocketPair {
  explicit SocketPair(const Endpoint& endpoint = loopback()) {
    const Descriptor listener = listen_on(endpoint);
    near = connect_to(Endpoint::of_socket(listener.get()), ample());
    wait_until_ready(listener.get(), POLLIN, ample());
    far = accept_waiting(listener.get());
  }

  Descriptor near;
  Descriptor far;
};

TEST(Keepalive, ProbesFromBothEndsWithinAMinuteAndGivesUpAsLateAsItCan) {
  const SocketPair pair;
  for (const int socket : {pair.near.get(), pair.far.get()}) {
    const auto option = [socket](int level, int name) {
      int value = -1;
      socklen_t length = sizeof value;
      EXPECT_EQ(::getsockopt(socket, level, name, &value, &length), 0);
      return value;
    };
    EXPECT_EQ(option(SOL_SOCKET, SO_KEEPALIVE), 1);
    EXPECT_LE(option(IPPROTO_TCP, TCP_KEEPIDLE), 60);
    EXPECT_EQ(option(IPPROTO_TCP, TCP_KEEPINTVL), option(IPPROTO_TCP, TCP_KEEPIDLE));
    EXPECT_EQ(option(IPPROTO_TCP, TCP_KEEPCNT), 127);
  }
}

TEST(Deadline, SaturatesAtBothEnds) {
  EXPECT_GT(Deadline::after(milliseconds::max()).remaining(), 24h * 365 * 100);
  EXPECT_TRUE(Deadline::after(milliseconds::min()).has_passed());
  EXPECT_EQ(Deadline::after(-1s).remaining(), 0s);
}

TEST(Deadline, AtMostTakesTheEarlierMoment) {
  EXPECT_LE(Deadline::after(1h).at_most(1s).remaining(), 1s);
  EXPECT_LE(Deadline::after(1s).at_most(1h).remaining(), 1s);
}

TEST(Deadline, AWaitLastsUntilTheDeadline) {
  const Deadline deadline = Deadline::after(5ms);
  EXPECT_FALSE(wait_for({}, deadline));
  EXPECT_TRUE(deadline.has_passed());
}

TEST(Deadline, AWaitLooksOnceEvenIfItIsLate) {
  const Descriptor ready(::eventfd(1, 0));
  pollfd event{ready.get(), POLLIN, 0};
  EXPECT_TRUE(wait_for({&event, 1}, Deadline::after(0ms)));
}

TEST(Deadline, DurationsAreDescribedInTheLargestWholeUnit) {
  EXPECT_EQ(describe(1500ms), "1500 ms");
  EXPECT_EQ(describe(90s), "90 s");
  EXPECT_EQ(describe(5min), "5 min");
}

TEST(Endpoint, DoesNotEndAtANulByte) {
  using namespace std::string_literals;
  EXPECT_FALSE(Endpoint::parse("127.0.0.1\0junk"s, 1));
  EXPECT_FALSE(Endpoint::parse("*\0:"s, 1));
}

TEST(Endpoint, ParsesNumericAddressesOnly) {
  EXPECT_EQ(Endpoint::parse("10.0.3.7", 4000).value().text(), "10.0.3.7:4000");
  EXPECT_EQ(Endpoint::parse("fd00:0::1", 1).value().with_port(4000).text(), "[fd00::1]:4000");
  for (const char* text : {"", "localhost", "10.0.3", "10.0.3.7:80", "[::1]"}) {
    EXPECT_FALSE(Endpoint::parse(text, 0)) << text;
  }
  EXPECT_EQ(Endpoint::resolve("127.0.0.1", 80).at(0).text(), "127.0.0.1:80");
  EXPECT_EQ(Endpoint::local("name").text(), "@name");
}

TEST(Endpoint, KnowsLoopback) {
  for (const char* ip : {"127.0.0.1", "127.0.1.1", "::1"}) {
    EXPECT_TRUE(Endpoint::parse(ip, 0).value().is_loopback()) << ip;
  }
  for (const char* ip : {"128.0.0.1", "0.0.0.0", "::", "fd00::1"}) {
    EXPECT_FALSE(Endpoint::parse(ip, 0).value().is_loopback()) << ip;
  }
}

TEST(Socket, APortInUseIsNamed) {
  const Descriptor listener = listen_on(loopback());
  const Endpoint taken = Endpoint::of_socket(listener.get());
  EXPECT_FALSE(accept_waiting(listener.get()));
  EXPECT_THAT_CALL([&] { listen_on(taken); }, throws_saying<Error>(taken.text(), "in use"));
}

TEST(Socket, APortWithNoListenerRefuses) {
  const Descriptor holder(::socket(AF_INET, SOCK_STREAM, 0));
  ASSERT_EQ(::bind(holder.get(), loopback().address(), loopback().length()), 0);
  EXPECT_THAT_CALL([&] { connect_to(Endpoint::of_socket(holder.get()), ample()); },
                   throws_saying<ConnectionError>("refused"));
}

TEST(Socket, AClosedPeerIsAnErrorAndNoSignal) {
  SocketPair connection(Endpoint::local(random_hex(8)));
  connection.far = {};
  std::string bytes;
  EXPECT_THAT_CALL([&] { receive_up_to(connection.near.get(), bytes, 8); },
                   throws_saying<ConnectionError>("closed"));
  EXPECT_THROW(send_all(connection.near.get(), "x", ample()), ConnectionError);
}

TEST(Socket, ASilentPeerIsAnErrorAtTheDeadline) {
  const SocketPair connection;
  EXPECT_THAT_CALL([&] { wait_until_ready(connection.near.get(), POLLIN, Deadline::after(5ms)); },
                   throws_saying<ConnectionError>("in time"));
}

TEST(Socket, ADescriptorTravelsWithAMessage) {
  const SocketPair connection(Endpoint::local(random_hex(8)));
  send_all(connection.near.get(), "!", ample(), Descriptor(::eventfd(42, 0)).get());
  Descriptor received;
  std::string byte;
  ASSERT_TRUE(receive_up_to(connection.far.get(), byte, 1, &received));
  eventfd_t value = 0;
  ASSERT_EQ(::eventfd_read(received.get(), &value), 0);
  EXPECT_EQ(value, 42U);
}

TEST(Wire, IntegersAreLittleEndianAndStringsFollowTheirLength) {
  EXPECT_EQ(WireWriter().put<std::uint16_t>(0x0102).put("ab").bytes(),
            std::string("\2\1\2\0\0\0ab", 8));
}

TEST(Wire, AReaderDoesNotReadPastTheEnd) {
  WireReader reader(std::string(23, 'x'));
  reader.get<std::uint64_t>();
  reader.get<std::uint64_t>();
  EXPECT_THROW(reader.get<std::uint64_t>(), ConnectionError);
  EXPECT_THROW(WireReader("\xff\xff\xff\xff.").get_string(), ConnectionError);
}

}  // namespace
}  // namespace gloo_rocm
