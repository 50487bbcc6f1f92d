#include "rendezvous/stores/tcp_store.h"

#include <thread>

#include "tests/control/blocking.h"
#include "tests/fixtures/eventually.h"
#include "tests/fixtures/throws.h"
#include "tests/rendezvous/stores/store_fixtures.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using Verb = StoreRequest::Verb;

class TcpStoreTest : public testing::Test {
 protected:
  std::unique_ptr<Store> open(int rank, std::chrono::milliseconds timeout = kAmple) const {
    return open_store(port_.url(), rank, timeout);
  }

  Descriptor call(std::string_view bytes) const {
    Descriptor socket = connect_to(port_.endpoint(), ample());
    send_all(socket.get(), bytes, ample());
    return socket;
  }

  static std::string framed(const std::string& message) {
    return WireWriter().put(message).bytes();
  }

  Connector::Target query(const StoreRequest& request, const StoreAccess& access = {}) const {
    Connector::Target target = tcp_store_query(access, request);
    target.routes = {port_.endpoint()};
    return target;
  }

  // Sends a request, and leaves its reply unread.
  Connection stall_after(const StoreRequest& request) const {
    Connector::Target target = query(request);
    target.longest_reply = 0;
    return connect(target);
  }

  // As a client without a secret sends it.
  std::string hello() const {
    const Connector::Target target = query({});
    return framed(target.hello.sign(target.token));
  }

  static bool is_dropped(const Descriptor& socket) { return is_closed_soon(socket.get()); }

  ReservedPort port_;
};

TEST_F(TcpStoreTest, APortInUseSuggestsTheRemedy) {
  const Descriptor agent = listen_on(port_.endpoint());
  EXPECT_THAT_CALL([&] { open(0); },
                   throws_saying<Error>(port_.endpoint().text(), "in use", "torchrun",
                                        "MASTER_PORT", "GLOO_ROCM_STORE"));
}

TEST_F(TcpStoreTest, ALoopbackStoreListensOnThatAddressAlone) {
  const auto server = open(0);
  EXPECT_NO_THROW(listen_on(Endpoint::parse("127.0.0.2", port_.endpoint().port()).value()));
}

TEST_F(TcpStoreTest, AClientResolvesItsHost) {
  const auto server = open(0);
  server->set("key", "value");
  // The library takes this for a host name, and the resolver answers it without the network.
  EXPECT_EQ(open_store(TcpStoreUrl{"127.1", port_.endpoint().port()}, 1, kAmple)->get("key"),
            "value");
}

TEST_F(TcpStoreTest, NeverReachingAServerIsATimeoutWithTheReason) {
  const auto explains = throws_saying<TimeoutError>(port_.endpoint().text(), "30 ms", "refused");
  EXPECT_THAT_CALL([&] { open(1, 30ms)->wait("key", 28ms); }, explains);
  EXPECT_THAT_CALL([&] { open(1, 30ms)->wait("key", 1h); }, explains);
  EXPECT_THAT_CALL([&] { open(1, 30ms)->set("key", ""); }, explains);
}

TEST_F(TcpStoreTest, AListenerThatNeverAnswersIsNoServer) {
  const Descriptor silent = listen_on(port_.endpoint());
  EXPECT_THAT_CALL([&] { open(1, 10ms)->wait("key", 10ms); },
                   throws_saying<TimeoutError>("no answer"));
}

TEST_F(TcpStoreTest, OnceRank0HasLeftItsStoreIsEmptyAndDelaysNobody) {
  auto server = open(0);
  const auto client = open(1), hasty = open(2, 1ms);
  server->set("key", "value");
  EXPECT_TRUE(client->wait("key", kAmple));
  EXPECT_TRUE(hasty->wait("key", 0ms));
  server.reset();
  const auto start = RealClock::now();
  EXPECT_EQ(client->get("key"), "");
  client->set("other", "value");
  client->remove("other");
  EXPECT_FALSE(client->wait("key", 5ms));
  EXPECT_FALSE(hasty->wait("key", 5ms));
  EXPECT_LT(RealClock::now() - start, 5s);
}

TEST_F(TcpStoreTest, ALateSetEndsWithTheStart) {
  const auto client = open(1, 1s);
  const auto start = RealClock::now();
  EXPECT_FALSE(client->wait("key", 600ms));
  EXPECT_THROW(client->set("key", ""), TimeoutError);
  EXPECT_LT(RealClock::now() - start, 1550ms);
}

TEST_F(TcpStoreTest, AServerOfAnotherVersionIsAMismatch) {
  const Descriptor listener = listen_on(port_.endpoint());
  auto server = in_background([&] {
    wait_until_ready(listener.get(), POLLIN, ample());
    Connection connection(accept_waiting(listener.get()));
    connection.send(HelloReply{.version = 99}.encode());
    return connection;
  });
  EXPECT_THAT_CALL([&] { open(1)->wait("key", kAmple); },
                   throws_saying<MismatchError>("version 99"));
  server.get();
}

TEST_F(TcpStoreTest, AClientOfAnotherVersionIsToldOursAndDropped) {
  const auto server = open(0);
  Connection client = send_hello(port_.endpoint(), {}, {.version = 99});
  EXPECT_EQ(HelloReply::decode(await_message(client)).version, kProtocolVersion);
  EXPECT_TRUE(is_closed_soon(client.socket()));
}

TEST_F(TcpStoreTest, JunkIsDroppedAndServiceGoesOn) {
  const auto server = open(0);
  server->set("key", "value");
  for (const std::string& junk :
       {std::string("GET / HTTP/1.1\r\n\r\n"), framed(""), framed("not the magic"),
        hello() + "\xff\xff\xff\xff", hello() + framed("cut")}) {
    EXPECT_TRUE(is_dropped(call(junk))) << junk;
  }
  EXPECT_THROW(connect(query({Verb{77}, "key"})), ConnectionError);
  EXPECT_EQ(open(1)->get("key"), "value");
}

TEST_F(TcpStoreTest, StalledClientsDelayNeitherOthersNorTheEnd) {
  auto server = open(0);
  server->set("large", std::string(8 << 20, 'x'));
  const Descriptor stalled[] = {call(""), call(hello().substr(0, 7)), call(hello())};
  const Connection unread = stall_after({Verb::get, "large"});
  const auto start = RealClock::now();
  const auto client = open(1);
  client->set("other", "value");
  EXPECT_EQ(client->get("other"), "value");
  server.reset();
  EXPECT_LT(RealClock::now() - start, 5s);
  EXPECT_TRUE(is_dropped(stalled[2]));
}

TEST_F(TcpStoreTest, MoreClientsThanItServesAtOnceLoseNothing) {
  constexpr int kClients = 40;
  const auto server = open(0);
  std::vector<std::future<std::string>> clients;
  for (int rank = 1; rank <= kClients; ++rank) {
    clients.push_back(in_background([this, rank] {
      const auto client = open(rank);
      client->set(concat(rank), "here");
      return client->wait("go", kAmple) ? client->get("go") : "";
    }));
  }
  for (int rank = 1; rank <= kClients; ++rank) EXPECT_TRUE(server->wait(concat(rank), kAmple));
  server->set("go", "now");
  for (auto& client : clients) EXPECT_EQ(client.get(), "now");
}

TEST_F(TcpStoreTest, ACrowdOfStalledClientsMakesRoom) {
  const auto server = open(0);
  server->set("key", "value");
  std::vector<Descriptor> stalled(20);
  for (Descriptor& socket : stalled) socket = call(hello());
  EXPECT_EQ(open(1)->get("key"), "value");
  EXPECT_TRUE(is_dropped(stalled.front()));
}

TEST_F(TcpStoreTest, WithASecretARequestIsGoodOnceAndOnItsOwnConnection) {
  const StoreAccess access{JobKey::of_secret("secret")};
  const auto server = open_store(port_.url(), 0, kAmple, access);
  const Connector::Target original = query({Verb::set, "key", "old"}, access);
  Connection client = send_hello(port_.endpoint(), original.token, original.hello);
  const HmacKey session =
      session_key(original.token, original.hello, HelloReply::decode(await_message(client)));
  client.start_signing(session, /*is_client=*/true);
  client.send(original.request);
  await_message(client);
  EXPECT_EQ(server->get("key"), "old");

  server->set("key", "new");
  EXPECT_TRUE(is_closed_soon(client.socket()));
  for (const HmacKey& key : {session, HmacKey()}) {
    Connection replay = send_hello(port_.endpoint(), original.token, original.hello);
    replay.start_signing(key, /*is_client=*/true);
    replay.send(original.request);
    EXPECT_TRUE(is_closed_soon(replay.socket()));
  }
  EXPECT_EQ(server->get("key"), "new");
}

TEST_F(TcpStoreTest, WithASecretAServerThatCannotProveItIsNotBelieved) {
  const HelloReply reply{HelloReply::Code::accept, TcpStoreService({}).config().info, "nonce"};
  const std::jthread server = fake_server(port_.endpoint(), framed(HmacKey().sign(reply.encode())));
  EXPECT_THAT_CALL(
      [&] {
        open_store(port_.url(), 1, kAmple, {JobKey::of_secret("secret")})->wait("key", kAmple);
      },
      throws_saying<MismatchError>("different secrets"));
}

TEST_F(TcpStoreTest, AnOversizedValueIsRefusedBeforeItIsSent) {
  EXPECT_THAT_CALL([&] { open(1)->set("key", std::string(16 << 20, 'x')); },
                   throws_saying("at most 16777216"));
}

// Hosts that the tests make, on which every port is free.
class TcpStoreOnOddHosts : public testing::Test {
 protected:
  void name_this_host(const std::string& name, const std::string& hosts) const {
    std::ofstream(directory_.path() + "/hosts") << hosts;
    ASSERT_EQ(::sethostname(name.data(), name.size()), 0);
    ASSERT_TRUE(shell("mount --bind " + directory_.path() + "/hosts /etc/hosts"));
  }

  static std::unique_ptr<Store> open(const std::string& host, int rank) {
    return open_store(TcpStoreUrl{host, 29500}, rank, 10s);
  }

  static void expect_to_meet_at(const std::string& host) {
    const auto server = open(host, 0);
    server->set("key", host);
    EXPECT_EQ(open(host, 1)->get("key"), host);
  }

  // Moves this thread to a new host, 10.0.0.2, that is wired to the one it was on, 10.0.0.1. It
  // drops what it sends to 10.0.0.3, which the resolver puts first as the nearer address.
  void move_to_second_host() {
    home_ = Descriptor(::open("/proc/thread-self/ns/net", O_RDONLY));
    const std::string path = concat("/proc/self/fd/", home_.get());
    ASSERT_EQ(::unshare(CLONE_NEWNET), 0);
    ASSERT_TRUE(shell(concat("ip link add name here type veth peer name there netns ", path,
                             " && nsenter --net=", path,
                             " sh -c 'ip address add 10.0.0.1/24 dev there && ip link set there up'"
                             " && ip address add 10.0.0.2/24 dev here && ip link set here up"
                             " && ip neighbour add 10.0.0.3 lladdr 02:00:00:00:00:09 dev here"
                             " && ip link set lo up")));
  }

  TemporaryDirectory directory_;
  Descriptor home_;  // Keeps the first host's network namespace, and so the veth pair, alive.
};

TEST_F(TcpStoreOnOddHosts, TheHostsNameMayResolveToLoopbackOrToNothing) {
  on_own_host([&] {
    name_this_host("node7", "127.0.1.1 node7\n");
    expect_to_meet_at("node7");
    name_this_host("node8.cluster", "");
    expect_to_meet_at("node8.cluster");
    expect_to_meet_at("node8");
    EXPECT_THAT_CALL([] { open_store(TcpStoreUrl{"node", 1}, 1, 1ms)->wait("key", 1ms); },
                     throws_saying<TimeoutError>("cannot resolve", "\"node\""));
  });
}

TEST_F(TcpStoreOnOddHosts, AHostMayHaveNoIpv4AtAll) {
  if (!std::ifstream("/proc/net/if_inet6")) GTEST_SKIP() << "this kernel has no IPv6";
  on_own_host([&] {
    ASSERT_TRUE(shell("ip address add fd00::7/64 dev lo nodad"));
    ASSERT_TRUE(shell("ip address del 127.0.0.1/8 dev lo"));
    name_this_host("node7", "127.0.0.1 localhost\n127.0.1.1 node7\n");
    for (const char* host : {"fd00::7", "::1", "localhost", "node7"}) expect_to_meet_at(host);
    EXPECT_EQ(loopback_address(TcpStoreUrl{"localhost", 1}).value().ip(), "::1");
  });
}

TEST_F(TcpStoreOnOddHosts, ASecondRank0OnAnotherHostUsesTheRealStore) {
  on_own_host([&] {
    name_this_host("node7", "127.0.1.1 node7\n");
    const auto real = open("node7", 0);
    real->set("key", "real");
    move_to_second_host();
    name_this_host("node8", "10.0.0.1 node7\n");
    const auto second = open("node7", 0);
    EXPECT_EQ(second->get("key"), "real");
    second->set("key", "second");
    EXPECT_EQ(open("10.0.0.1", 1)->get("key"), "second");
  });
}

TEST_F(TcpStoreOnOddHosts, ASecondRank0FindsTheRealStoreAlthoughItsFirstPacketIsLost) {
  on_own_host([&] {
    const auto real = open("10.0.0.1", 0);
    real->set("key", "real");
    move_to_second_host();
    ASSERT_EQ(open("10.0.0.1", 1)->get("key"), "real");
    ASSERT_TRUE(shell("ip neighbour replace 10.0.0.1 lladdr 02:00:00:00:00:09 dev here"));
    const std::jthread repair([] {
      EXPECT_TRUE(eventually([] { return shell("ss -Hnt state syn-sent | grep -q 10.0.0.1"); }));
      EXPECT_TRUE(shell("ip neighbour delete 10.0.0.1 dev here"));
    });
    EXPECT_EQ(open("10.0.0.1", 0)->get("key"), "real");
  });
}

TEST_F(TcpStoreOnOddHosts, Rank0ServesAnAddressThatItCannotReachItself) {
  on_own_host([&] {
    move_to_second_host();
    const auto start = RealClock::now();
    const auto server = open("10.0.0.3", 0);
    server->set("key", "value");
    EXPECT_LT(RealClock::now() - start, 3s);
    EXPECT_EQ(open("10.0.0.2", 1)->get("key"), "value");
  });
}

TEST_F(TcpStoreOnOddHosts, AShortWaitGetsPastAnAddressThatDropsPackets) {
  on_own_host([&] {
    const auto server = open("10.0.0.1", 0);
    server->set("key", "value");
    move_to_second_host();
    name_this_host("node8", "10.0.0.3 node7\n10.0.0.1 node7\n");
    ::setenv("RESOLV_MULTI", "on", 1);  // Or the resolver stops at the first line.
    EXPECT_TRUE(open("node7", 1)->wait("key", 1ms));
    EXPECT_THAT_CALL(
        [] { open_store(TcpStoreUrl{"node7", 1}, 1, 1ms)->wait("key", 1ms); },
        throws_saying<TimeoutError>("10.0.0.3:1: no answer", "10.0.0.1:1: Connection refused"));
  });
}

}  // namespace
}  // namespace gloo_rocm
