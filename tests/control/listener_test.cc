#include "tests/control/blocking.h"
#include "tests/fixtures/eventually.h"
#include "tests/fixtures/process.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using Admission = Listener::Admission;

class Listening : public testing::Test {
 protected:
  Connector::Target target(Purpose purpose, int from = 1) const {
    return {{server_.endpoints[0]}, token_, {purpose, from, 0}};
  }

  const Token token_{"token", HmacKey("secret")};
  TestListener server_{{"127.0.0.1", "gloo_rocm-test-" + random_hex(8)}};
};

TEST_F(Listening, AClientWithAnotherTokenKeyOrRankNeverReachesTheService) {
  server_.serve(token_);
  std::vector<Connector::Target> wrong(3, target(Purpose::link));
  wrong[0].token = Token("other", HmacKey("secret"));
  wrong[1].token = Token("token", HmacKey("other"));
  wrong[2].hello.to = 1;
  for (const Connector::Target& each : wrong) EXPECT_THROW(connect(each), ConnectionError);
  EXPECT_THAT(server_.screened(), testing::IsEmpty());
}

TEST_F(Listening, ARecordedHandshakeOpensNothing) {
  server_.serve(token_);
  const Hello hello{Purpose::link, 1, 0};
  Connection first = send_hello(server_.endpoints[0], token_, hello);
  const HmacKey session = session_key(token_, hello, HelloReply::decode(await_message(first)));
  first.start_signing(session, /*is_client=*/true);
  first.send("");
  EXPECT_EQ(server_.next().hello.from, 1);

  Connection replay = send_hello(server_.endpoints[0], token_, hello);
  replay.start_signing(session, /*is_client=*/true);
  replay.send("");
  EXPECT_TRUE(is_closed_soon(replay.socket()));
  EXPECT_EQ(server_.waiting(), 0U);
}

TEST_F(Listening, ADeferredClientWaitsUntilItIsAccepted) {
  server_.serve(token_, 0, Admission::defer);
  Connection client = send_hello(server_.endpoints[0], token_, {Purpose::link, 1, 0});
  ASSERT_TRUE(eventually([&] { return !server_.screened().empty(); }));
  EXPECT_FALSE(client.receive(kLongestHello));
  server_.serve(token_);
  EXPECT_EQ(HelloReply::decode(await_message(client)).code, HelloReply::Code::accept);
}

TEST_F(Listening, ANoticeIsSentEvenWhileNobodyServes) {
  connect(target(Purpose::notice, 7));
  server_.serve(token_);
  EXPECT_EQ(server_.next().hello.from, 7);
}

TEST_F(Listening, AQueryWhoseClientStallsIsDropped) {
  server_.serve(token_);
  const Connection client = send_hello(server_.endpoints[0], token_, {Purpose::query, 1, 0});
  EXPECT_TRUE(is_closed_soon(client.socket()));
}

TEST_F(Listening, UnknownClientsThatStallCostNoDescriptorAndDelayNobody) {
  server_.serve(token_);
  const auto before = open_descriptors();
  std::vector<Descriptor> clients;
  for (int index = 0; index < 60; ++index) {
    clients.push_back(connect_to(server_.endpoints[0], in_a_minute()));
    send_all(clients.back().get(), index % 2 == 0 ? "" : "\x08", in_a_minute());
  }
  connect(target(Purpose::link));
  server_.next();
  const EventLoop::Lock lock = server_.loop->lock();
  EXPECT_EQ(open_descriptors(), before + std::ssize(clients));
}

// A service that never has room again.
class FullService final : public Listener::Service {
 public:
  Admission screen(const Hello& /*hello*/, const std::exception_ptr& /*shortage*/) override {
    return Admission::defer;
  }
  bool has_room(std::size_t pending) const override { return pending == 0; }
};

TEST(SharingAPort, AServiceWithoutRoomTellsItsClientsToRetryAndDelaysNoOther) {
  const std::shared_ptr<EventLoop> loop = per_process<EventLoop>();
  std::vector<Descriptor> sockets;
  const Endpoint address = Endpoint::of_socket(sockets.emplace_back(listen_on_loopback()).get());
  FullService full;
  FullService other;
  EventLoop::Lock lock = loop->lock();
  const auto port = std::make_shared<Port>(*loop, std::move(sockets));
  Listener first(port);
  Listener second(port);
  first.serve(full, {Token("first")});
  second.serve(other, {Token("second")});
  EventLoop::unlocked(lock, [&] {
    const Connection held = send_hello(address, Token("first"), {});
    Connection surplus = send_hello(address, Token("first"), {});
    EXPECT_EQ(HelloReply::decode(await_message(surplus)).code, HelloReply::Code::retry);
    // Only a port that has accepted a client can turn it away.
    EXPECT_TRUE(is_closed_soon(send_hello(address, Token("second"), {.to = 1}).socket()));
  });
}

// A Unix socket is accepted before it has sent anything.
TEST_F(Listening, ASlowClientIsToldToRetryWhenOthersNeedItsPlace) {
  server_.serve(token_);
  Connection slow(connect_to(server_.endpoints[1], in_a_minute()));
  std::vector<Descriptor> crowd(Port::kMostIncomplete);
  for (Descriptor& other : crowd) other = connect_to(server_.endpoints[1], in_a_minute());
  EXPECT_EQ(HelloReply::decode(await_message(slow)).code, HelloReply::Code::retry);
}

}  // namespace
}  // namespace gloo_rocm
