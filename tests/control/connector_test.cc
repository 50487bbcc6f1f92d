#include <sys/socket.h>

#include <future>

#include "tests/control/blocking.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

class Connecting : public testing::Test {
 protected:
  Connector::Target target(std::vector<Endpoint> routes, Deadline deadline = Deadline::never()) {
    return {.routes = std::move(routes),
            .token = token_,
            .hello = {Purpose::link},
            .deadline = deadline};
  }

  // The address at which the listener has got the connection.
  std::string arrival_of(const Connector::Target& wanted) {
    server_.serve(token_);
    const Connection client = connect(wanted);
    return Endpoint::of_socket(server_.next().connection.socket()).ip();
  }

  const Token token_{"token", HmacKey("secret")};
  TestListener server_{{"127.0.0.2", "127.0.0.3"}};
  const Endpoint first_ = server_.endpoints[0];
  const Endpoint second_ = server_.endpoints[1];
  const Descriptor mute_ = listen_on_loopback();
  const Endpoint silent_ = Endpoint::of_socket(mute_.get());
  const Endpoint closed_ = Endpoint::parse("127.0.0.4", first_.port()).value();
};

TEST_F(Connecting, TakesTheFirstRouteThatWorks) {
  EXPECT_EQ(arrival_of(target({closed_, second_})), "127.0.0.3");
  EXPECT_EQ(arrival_of(target({first_, closed_})), "127.0.0.2");
}

TEST_F(Connecting, GetsPastAnotherMachineThatAcceptsAndSaysNothing) {
  EXPECT_EQ(arrival_of(target({silent_, second_})), "127.0.0.3");
}

TEST_F(Connecting, ARouteThatIsSlowToConnectKeepsItsHeadStart) {
  // A listener whose queue is full does not answer.
  ASSERT_EQ(::listen(mute_.get(), 0), 0);
  const Descriptor queued = connect_to(silent_, in_a_minute());
  Connector::Target slow = target({silent_, second_});
  EXPECT_EQ(arrival_of(slow), "127.0.0.3");
  const Deadline end_of_head_start = Deadline::after(slow.head_start = 400ms);
  EXPECT_EQ(arrival_of(slow), "127.0.0.3");
  EXPECT_TRUE(end_of_head_start.has_passed());
}

TEST_F(Connecting, AClientThatHasGivenUpIsNotHandedToTheService) {
  EXPECT_THROW(connect(target({first_}, Deadline::after(50ms))), ConnectionError);
  EXPECT_EQ(arrival_of(target({second_})), "127.0.0.3");
}

TEST_F(Connecting, AFailureGivesEachRoutesOutcome) {
  EXPECT_THAT_CALL([&] { connect(target({closed_, silent_}, Deadline::after(200ms))); },
                   throws_saying<ConnectionError>(closed_.text() + ": Connection refused",
                                                  silent_.text() + ": connected, but no answer"));
}

TEST_F(Connecting, ARefusalCountsOnlyIfNoOtherRouteIsConnected) {
  const auto was_refused = [&](std::vector<Endpoint> routes) {
    return run_connector(target(std::move(routes), Deadline::after(200ms)),
                         [](Connector& connector) { return connector.was_refused(); });
  };
  EXPECT_TRUE(was_refused({closed_}));
  EXPECT_FALSE(was_refused({closed_, silent_}));
}

TEST_F(Connecting, AClientThatIsToldToRetryConnectsAgain) {
  auto client = std::async(std::launch::async, [&] { connect(target({silent_})); });
  for (const auto code : {HelloReply::Code::retry, HelloReply::Code::accept}) {
    Connection connection(accept_next(mute_));
    const Hello hello = Hello::decode(await_message(connection)).first;
    const HelloReply reply{code};
    connection.send(session_key(token_, hello, reply).sign(reply.encode()));
    EXPECT_TRUE(is_closed_soon(connection.socket()));
  }
  EXPECT_NO_THROW(client.get());
}

TEST_F(Connecting, TimeThatAQuerysClientLosesIsNotHeldAgainstTheServer) {
  server_.serve(token_);
  EventLoop::Lock lock = server_.loop->lock();
  Connector connector(*server_.loop, {.routes = {first_},
                                      .token = token_,
                                      .hello = {Purpose::query},
                                      .request = "this",
                                      .longest_reply = 100,
                                      .deadline = Deadline::after(10ms)});
  std::this_thread::sleep_for(50ms);  // With the lock held, the event loop stands still.
  connector.finish(lock);
  EXPECT_EQ(connector.take_reply().bytes(), "reply to this");
}

TEST_F(Connecting, AServerThatCannotProveTheTokenIsNotBelieved) {
  auto client = std::async(std::launch::async, [&] { connect(target({silent_})); });
  Connection connection(accept_next(mute_));
  await_message(connection);
  connection.send(HmacKey("other").sign(HelloReply{HelloReply::Code::accept}.encode()));
  EXPECT_THAT_CALL([&] { client.get(); }, throws_saying<ConnectionError>("another secret"));
}

}  // namespace
}  // namespace gloo_rocm
