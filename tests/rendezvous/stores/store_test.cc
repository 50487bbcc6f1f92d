// What every store must do, and then what is particular to each.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <vector>

#include "rendezvous/stores/store_url.h"
#include "rendezvous/stores/tcp_store_protocol.h"
#include "support/socket.h"
#include "tests/ranks.h"
#include "tests/rendezvous/stores/store_suite.h"
#include "tests/support/throws.h"
#include "tests/temporary_directory.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;
using tcp_store::Request;
using tcp_store::Verb;

constexpr auto kAmple = 60s;

Deadline ample() {
  return Deadline::after(kAmple);
}

template <class Work>
auto in_background(Work work) {
  return std::async(std::launch::async, work);
}

// A loopback port that is bound but not listening: it refuses connections, no other test is given
// it, and a server can still take it.
class ReservedPort {
 public:
  ReservedPort() {
    const int on = 1;
    const Endpoint any_port = Endpoint::parse("127.0.0.1", 0).value();
    EXPECT_EQ(::setsockopt(holder_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), 0);
    EXPECT_EQ(::bind(holder_.get(), any_port.address(), any_port.length()), 0);
  }

  Endpoint endpoint() const { return Endpoint::of_socket(holder_.get()); }
  StoreUrl url() const { return TcpStoreUrl{"localhost", endpoint().port()}; }

 private:
  Descriptor holder_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

class AnyStore : public testing::TestWithParam<std::string> {
 protected:
  std::unique_ptr<Store> open(int rank, std::chrono::milliseconds timeout = kAmple) const {
    return open_store(GetParam() == "tcp" ? port_.url() : FileStoreUrl{directory_.path()}, rank,
                      timeout);
  }

 private:
  TemporaryDirectory directory_;
  ReservedPort port_;
};

INSTANTIATE_TEST_SUITE_P(, AnyStore, testing::Values("file", "tcp"),
                         [](const auto& test) { return test.param; });

TEST_P(AnyStore, Conforms) {
  const std::unique_ptr<Store> stores[] = {open(0), open(1), open(2)};
  for (const store_suite::Case& one : store_suite::kCases) {
    run_threads(3, [&](int rank) {
      SCOPED_TRACE(one.name);
      one.run(*stores[rank], rank, 3);
    });
  }
}

TEST_P(AnyStore, RanksMayWaitBeforeRankZeroStarts) {
  constexpr auto kForever = std::chrono::milliseconds::max();
  std::vector<std::future<std::string>> ranks;
  for (int rank = 1; rank <= 16; ++rank) {
    std::shared_ptr<Store> store = open(rank, kForever);
    EXPECT_FALSE(store->wait("key", 0ms));
    ranks.push_back(
        in_background([=] { return store->wait("key", kForever) ? store->get("key") : ""; }));
  }
  const auto writer = open(0, kForever);
  EXPECT_FALSE(writer->wait("key", 10ms));
  writer->set("key", "value");
  for (auto& rank : ranks) EXPECT_EQ(rank.get(), "value");
}

TEST_P(AnyStore, AReaderFollowsARestartedRankZero) {
  auto writer = open(0);
  const auto reader = open(1);
  writer->set("key", "first");
  EXPECT_EQ(reader->get("key"), "first");
  writer.reset();
  writer = open(0);
  writer->set("key", "second");
  EXPECT_EQ(reader->get("key"), "second");
}

TEST(FileStore, MakesItsDirectoryKeepsValuesPrivateAndLeavesNoFile) {
  const TemporaryDirectory parent;
  const std::string directory = parent.path() + "/new/store";
  const auto store = open_store(FileStoreUrl{directory}, 0, kAmple);
  store->set("../key", "stale");
  store->set("../key", "token");
  const std::vector<fs::directory_entry> files(fs::directory_iterator(directory), {});
  ASSERT_EQ(files.size(), 1U);
  EXPECT_EQ(files[0].status().permissions(), fs::perms::owner_read | fs::perms::owner_write);
  store->remove("../key");
  EXPECT_TRUE(fs::is_empty(directory));
}

TEST(FileStore, ADirectoryThatCannotBeUsedIsNamed) {
  const TemporaryDirectory parent;
  const std::string path = parent.path() + "/store";
  const auto store = open_store(FileStoreUrl{path}, 0, kAmple);
  fs::remove(path);
  std::ofstream(path) << "a file";
  EXPECT_THAT([&] { store->set("key", ""); }, throws_saying<Error>("cannot write", path));
  EXPECT_THAT([&] { store->wait("key", kAmple); }, throws_saying<Error>("cannot read", path));
  EXPECT_THAT([&] { open_store(FileStoreUrl{path}, 0, kAmple); },
              throws_saying<Error>("cannot create", path));
}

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

  static std::string future_greeting() {
    return WireWriter().put(tcp_store::kMagic).put<std::uint32_t>(99).bytes();
  }

  // Whether the server hangs up, whatever it says first.
  static bool is_dropped(const Descriptor& socket) {
    pollfd event{socket.get(), POLLRDHUP, 0};
    return wait_for({&event, 1}, Deadline::after(5s));
  }

  ReservedPort port_;
};

TEST_F(TcpStoreTest, APortInUseSuggestsTheRemedy) {
  const Descriptor agent = listen_on(port_.endpoint());
  EXPECT_THAT([&] { open(0); }, throws_saying<Error>(port_.endpoint().text(), "in use", "torchrun",
                                                     "MASTER_PORT", "GLOO_ROCM_STORE"));
}

TEST_F(TcpStoreTest, ALoopbackStoreListensOnThatAddressAlone) {
  const auto server = open(0);
  EXPECT_NO_THROW(listen_on(Endpoint::parse("127.0.0.2", port_.endpoint().port()).value()));
}

TEST_F(TcpStoreTest, AClientResolvesItsHost) {
  const auto server = open(0);
  server->set("key", "value");
  // A name to us, which the resolver answers without asking the network.
  EXPECT_EQ(open_store(TcpStoreUrl{"127.1", port_.endpoint().port()}, 1, kAmple)->get("key"),
            "value");
}

TEST_F(TcpStoreTest, NeverReachingAServerIsATimeoutWithTheReason) {
  const auto explains = throws_saying<TimeoutError>(port_.endpoint().text(), "30 ms", "refused");
  EXPECT_THAT([&] { open(1, 30ms)->wait("key", 28ms); }, explains);
  EXPECT_THAT([&] { open(1, 30ms)->wait("key", 1h); }, explains);
  EXPECT_THAT([&] { open(1, 30ms)->set("key", ""); }, explains);
}

TEST_F(TcpStoreTest, AListenerThatNeverAnswersIsNoServer) {
  const Descriptor silent = listen_on(port_.endpoint());
  EXPECT_THAT([&] { open(1, 10ms)->wait("key", 10ms); }, throws_saying<TimeoutError>("no answer"));
}

TEST_F(TcpStoreTest, OnceAServerHasAnsweredAWaitOnlyReturnsFalse) {
  auto server = open(0);
  const auto client = open(1, 200ms);
  EXPECT_FALSE(client->wait("key", 0ms));
  server.reset();
  EXPECT_THROW(client->get("key"), TimeoutError);
  EXPECT_FALSE(client->wait("key", 5ms));
}

TEST_F(TcpStoreTest, AServerOfAnotherVersionIsAMismatch) {
  const Descriptor listener = listen_on(port_.endpoint());
  const auto server = in_background([&] {
    wait_until_ready(listener.get(), POLLIN, ample());
    Descriptor socket = accept_waiting(listener.get());
    send_message(socket.get(), future_greeting(), ample());
    return socket;
  });
  EXPECT_THAT([&] { open(1)->wait("key", kAmple); }, throws_saying<MismatchError>("version 99"));
}

TEST_F(TcpStoreTest, AClientOfAnotherVersionIsToldOursAndDropped) {
  const auto server = open(0);
  const Descriptor client = call(framed(future_greeting()));
  EXPECT_EQ(tcp_store::read_greeting(receive_message(client.get(), 64, ample())), 1U);
  EXPECT_TRUE(is_dropped(client));
}

TEST_F(TcpStoreTest, JunkIsDroppedAndServiceGoesOn) {
  const auto server = open(0);
  server->set("key", "value");
  const std::string hello = framed(tcp_store::greeting());
  for (const std::string& junk :
       {std::string("GET / HTTP/1.1\r\n\r\n"), framed(""), framed("not the magic"),
        hello + "\xff\xff\xff\xff", hello + framed("cut"),
        hello + framed(Request{Verb{77}, "key"}.encode())}) {
    EXPECT_TRUE(is_dropped(call(junk))) << junk;
  }
  EXPECT_EQ(open(1)->get("key"), "value");
}

TEST_F(TcpStoreTest, StalledClientsDelayNeitherOthersNorTheEnd) {
  auto server = open(0);
  server->set("large", std::string(8 << 20, 'x'));
  const std::string hello = framed(tcp_store::greeting());
  const Descriptor stalled[] = {call(""), call(hello.substr(0, 7)),
                                call(hello + framed(Request{Verb::get, "large"}.encode())),
                                call(hello + framed(Request{Verb::wait, "key", "", 1h}.encode()))};
  const auto start = Clock::now();
  const auto client = open(1);
  client->set("other", "value");
  EXPECT_EQ(client->get("other"), "value");
  server.reset();
  EXPECT_LT(Clock::now() - start, 5s);
  EXPECT_TRUE(is_dropped(stalled[3]));
}

TEST_F(TcpStoreTest, AnOversizedValueIsRefusedBeforeItIsSent) {
  EXPECT_THAT([&] { open(1)->set("key", std::string(16 << 20, 'x')); },
              throws_saying("at most 16777216"));
}

}  // namespace
}  // namespace gloo_rocm
