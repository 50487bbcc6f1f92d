#include <future>

#include "tests/control/blocking.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

class ControlConnection : public testing::Test {
 protected:
  void sign_both_ends() {
    client_.start_signing(HmacKey("session"), /*is_client=*/true);
    server_.start_signing(HmacKey("session"), /*is_client=*/false);
  }

  // The bytes that the client puts on the wire for a message, which the server does not get.
  std::string intercept(const std::string& message) {
    client_.send(message);
    wait_until_ready(server_.socket(), POLLIN, in_a_minute());
    std::string bytes;
    receive_up_to(server_.socket(), bytes, 4096);
    return bytes;
  }

  std::array<Descriptor, 2> sockets_ = socket_pair();
  Connection client_{std::move(sockets_[0])};
  Connection server_{std::move(sockets_[1])};
};

TEST_F(ControlConnection, MessagesLargerThanTheSocketsBufferArriveWholeAndInOrder) {
  const std::string large = std::string(6 << 20, 'x') + "end";
  client_.send(large);
  client_.send("next");
  auto sender = std::async(std::launch::async, [&] {
    while (!client_.flush()) wait_until_ready(client_.socket(), POLLOUT, in_a_minute());
  });
  EXPECT_TRUE(await_message(server_, 8 << 20).bytes() == large);
  EXPECT_EQ(await_message(server_).bytes(), "next");
  sender.get();
}

TEST_F(ControlConnection, AMessageIsCollectedByteByByteAndNothingBeyondIt) {
  for (const char byte : std::string("\1\0\0\0", 4)) {
    send_all(client_.socket(), {&byte, 1}, in_a_minute());
    wait_until_ready(server_.socket(), POLLIN, in_a_minute());
    EXPECT_FALSE(server_.receive(1));
  }
  send_all(client_.socket(), "xrest", in_a_minute());
  EXPECT_EQ(await_message(server_, 1).bytes(), "x");
  std::string rest;
  EXPECT_TRUE(receive_up_to(server_.release().get(), rest, 4));
  EXPECT_EQ(rest, "rest");
}

TEST_F(ControlConnection, AMessageOverTheLimitIsRefused) {
  client_.send("12345");
  EXPECT_THAT_CALL([&] { await_message(server_, 4); }, throws_saying<ConnectionError>("protocol"));
}

TEST_F(ControlConnection, ASignedMessageIsGoodOnce) {
  sign_both_ends();
  const std::string bytes = intercept("message");
  send_all(client_.socket(), bytes + bytes, in_a_minute());
  EXPECT_EQ(await_message(server_).bytes(), "message");
  EXPECT_THAT_CALL([&] { await_message(server_); }, throws_saying<ConnectionError>("forged"));
}

TEST_F(ControlConnection, ASignedMessageIsGoodInOneDirection) {
  sign_both_ends();
  send_all(server_.socket(), intercept("message"), in_a_minute());
  EXPECT_THAT_CALL([&] { await_message(client_); }, throws_saying<ConnectionError>("forged"));
}

TEST_F(ControlConnection, AResetIsNoOrderlyCloseEvenIfASendHasMetItFirst) {
  client_.send("unread, so that closing resets the connection");
  wait_until_ready(server_.socket(), POLLIN, in_a_minute());
  server_ = {};
  ASSERT_TRUE(is_closed_soon(client_.socket()));
  client_.send("too late");
  EXPECT_THAT_CALL([&] { await_message(client_); },
                   testing::Throws<ConnectionError>(
                       testing::Property(&ConnectionError::cause, ConnectionError::Cause::other)));
}

TEST_F(ControlConnection, AnOrderlyCloseStaysOneWhateverIsSentAfterIt) {
  server_ = {};
  ASSERT_TRUE(is_closed_soon(client_.socket()));
  for (int i = 0; i < 3; ++i) client_.send("too late");
  EXPECT_THAT_CALL([&] { await_message(client_); },
                   testing::Throws<ConnectionError>(
                       testing::Property(&ConnectionError::cause, ConnectionError::Cause::closed)));
}

}  // namespace
}  // namespace gloo_rocm
