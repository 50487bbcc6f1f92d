#include "control/rpc.h"

#include <map>

#include "tests/control/blocking.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

// Rank 0 has no listener, rank 1 never answers, and all others do.
class Querying : public testing::Test {
 protected:
  Querying() { server_.serve(token_); }

  Connector::Target target(int rank) const {
    const Endpoint closed = Endpoint::parse("127.0.0.4", server_.endpoints[0].port()).value();
    return {.routes = {rank == 0   ? closed
                       : rank == 1 ? Endpoint::of_socket(mute_.get())
                                   : server_.endpoints[0]},
            .token = token_,
            .hello = {Purpose::query},
            .request = concat(rank),
            .longest_reply = 100,
            .deadline = Deadline::after(rank == 1 ? 50ms : 60s)};
  }

  const Token token_{"token"};
  TestListener server_;
  const Descriptor mute_ = listen_on_loopback();
  std::optional<Rpc> rpc_;
};

TEST_F(Querying, TellsAnswersFromRefusalsAndSilence) {
  std::map<int, Rpc::Reply> replies;
  const auto on_reply = [&](Rpc::Reply& reply) {
    for (int more = 3; reply.rank == 2 && more < 40; ++more) rpc_->call(more);
    return replies.emplace(reply.rank, reply).second;
  };
  EventLoop::Lock lock = server_.loop->lock();
  rpc_.emplace(*server_.loop, std::vector{0, 1, 2},
               Rpc::Config{[this](int rank) { return target(rank); }, on_reply})
      .finish(lock);
  rpc_.reset();
  ASSERT_EQ(replies.size(), 40U);
  EXPECT_EQ(replies[0].outcome, RpcOutcome::refused);
  EXPECT_EQ(replies[1].outcome, RpcOutcome::silent);
  for (int rank = 2; rank < 40; ++rank)
    EXPECT_EQ(replies[rank].body.bytes(), concat("reply to ", rank));
}

TEST_F(Querying, EndsWithTheErrorOfItsCallback) {
  EventLoop::Lock lock = server_.loop->lock();
  Rpc rpc(*server_.loop, {2, 3},
          {[this](int rank) { return target(rank); },
           [](Rpc::Reply& /*reply*/) -> bool { throw Error("no use"); }});
  rpc.finish(lock);
  ASSERT_TRUE(rpc.error());
  EXPECT_THAT_CALL([&] { std::rethrow_exception(rpc.error()); }, throws_saying<Error>("no use"));
}

}  // namespace
}  // namespace gloo_rocm
