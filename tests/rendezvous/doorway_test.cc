#include "rendezvous/doorway.h"

#include <sys/socket.h>

#include "rendezvous/member.h"
#include "rendezvous/visit.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"
#include "tests/rendezvous/welcome.h"
#include "tests/transport/connection.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

std::vector<Endpoint> endpoints(const std::vector<std::string>& ips, std::uint16_t port = 0) {
  std::vector<Endpoint> all;
  for (const std::string& ip : ips) all.push_back(Endpoint::parse(ip, port).value());
  return all;
}

Member member_at(const std::string& host, const std::vector<std::string>& ips) {
  return {host, host, 1, endpoints(ips, 7), {}, ""};
}

std::string routes(const Member& target, const Member& origin, int rail = 0) {
  return join(routes_to(target, origin, rail), " ",
              [](const Endpoint& route) { return route.ip(); });
}

TEST(Routes, UseLoopbackWithinAHostAndNeverAnAddressThatBothHostsHave) {
  const Member a = member_at("a", {"127.0.0.1", "172.17.0.1", "192.0.2.1", "2001:db8::1", "::1"});
  const Member b = member_at("b", {"127.0.0.1", "172.17.0.1", "192.0.2.2"});
  EXPECT_EQ(routes(a, a), "127.0.0.1");
  EXPECT_EQ(routes(a, b), "192.0.2.1 2001:db8::1");
}

TEST(Routes, StartWithTheAdvertisedAddressOnlyFromAnotherHost) {
  Member a = member_at("a", {"127.0.0.1", "10.0.0.1"});
  a.advertised = endpoints({"192.0.2.1"}, 7);
  EXPECT_EQ(routes(a, a), "127.0.0.1");
  EXPECT_EQ(routes(a, member_at("b", {"10.0.0.2"})), "192.0.2.1 10.0.0.1");
}

TEST(Routes, StartWithTheNextNamedInterfaceForEachRail) {
  Member a = member_at("a", {"192.0.2.1", "198.51.100.1", "2001:db8::1"});
  a.interfaces = 2;
  const Member b = member_at("b", {"192.0.2.2"});
  EXPECT_EQ(routes(a, b, 0), "192.0.2.1 198.51.100.1 2001:db8::1");
  EXPECT_EQ(routes(a, b, 1), "198.51.100.1 192.0.2.1 2001:db8::1");
  EXPECT_EQ(routes(a, b, 2), routes(a, b, 0));
}

class Visiting : public testing::Test {
 protected:
  // Visits by `routes`, and returns the address at which the doorway let the visitor in.
  std::string let_in_at(const std::vector<Endpoint>& routes,
                        std::chrono::milliseconds head_start = Visit::kHeadStart) {
    std::string address;
    run_threads(2, [&](int rank) {
      if (rank == 1) {
        const Descriptor socket = Visit(routes, greeting_, head_start).finish(in_a_minute());
        return send_all(socket.get(), "!", in_a_minute());
      }
      while (address.empty()) {
        std::vector<pollfd> events;
        if (const std::optional<Visitor> visitor = doorway_.next(token_)) {
          if (welcome(*visitor, in_a_minute()))
            address = Endpoint::of_socket(visitor->socket.get()).ip();
        } else if (doorway_.watch(events); !wait_for(events, in_a_minute())) {
          FAIL() << "nobody came";
        }
      }
    });
    return address;
  }

  const Token token_{"token"};
  const Greeting greeting_{token_, Purpose::link, 1, 0, ""};
  Doorway doorway_{{endpoints({"127.0.0.2", "127.0.0.3"}), {}, {}}, 0, 2};
  const Endpoint first_ = doorway_.endpoints()[0];
  const Endpoint second_ = doorway_.endpoints()[1];
  const Descriptor mute_ = listen_on_loopback();
  const Endpoint silent_ = Endpoint::of_socket(mute_.get());
  const Endpoint closed_ = endpoints({"127.0.0.4"}, first_.port())[0];
};

TEST_F(Visiting, TakesTheFirstRouteThatWorks) {
  EXPECT_EQ(let_in_at({closed_, second_}), "127.0.0.3");
  EXPECT_EQ(let_in_at({first_, closed_}), "127.0.0.2");
}

TEST_F(Visiting, GetsPastAnotherMachineThatAcceptsAndSaysNothing) {
  EXPECT_EQ(let_in_at({silent_, second_}), "127.0.0.3");
}

TEST_F(Visiting, ARouteThatIsSlowToConnectKeepsItsHeadStart) {
  // A listener whose queue is full does not answer.
  ASSERT_EQ(::listen(mute_.get(), 0), 0);
  const Descriptor queued = connect_to(silent_, in_a_minute());
  EXPECT_EQ(let_in_at({silent_, second_}), "127.0.0.3");
  const Deadline end_of_head_start = Deadline::after(400ms);
  EXPECT_EQ(let_in_at({silent_, second_}, 400ms), "127.0.0.3");
  EXPECT_TRUE(end_of_head_start.has_passed());
}

TEST_F(Visiting, AVisitorThatHasGivenUpIsNotLetIn) {
  EXPECT_THROW(Visit({first_}, greeting_).finish(Deadline::after(50ms)), ConnectionError);
  EXPECT_EQ(let_in_at({second_}), "127.0.0.3");
}

TEST_F(Visiting, AFailureGivesEachRoutesOutcome) {
  EXPECT_THAT([&] { Visit({closed_, silent_}, greeting_).finish(Deadline::after(200ms)); },
              throws_saying<ConnectionError>(closed_.text() + ": Connection refused",
                                             silent_.text() + ": connected, but never let in"));
}

TEST_F(Visiting, StrangersWhoStallHoldAFewDescriptorsAndDelayNobody) {
  std::vector<Descriptor> strangers;
  for (int index = 0; index < 60; ++index) {
    strangers.push_back(connect_to(first_, in_a_minute()));
    send_all(strangers.back().get(), index % 2 == 0 ? "" : "\x08", in_a_minute());
  }
  EXPECT_EQ(let_in_at({first_}), "127.0.0.2");
  std::vector<pollfd> events;
  doorway_.watch(events);
  EXPECT_LE(events.size(), 2U + 2U);
}

TEST_F(Visiting, ARankThatWasTooSlowToKeepItsPlaceCallsAgain) {
  const Endpoint door = Endpoint::local(doorway_.listen_locally());
  Visit visit({door}, greeting_);
  std::vector<Descriptor> crowd(20);
  for (Descriptor& other : crowd) other = connect_to(door, in_a_minute());
  EXPECT_FALSE(doorway_.next(token_));
  EXPECT_FALSE(visit.pursue(Deadline::after(20ms)));
  const std::optional<Visitor> visitor = doorway_.next(token_);
  ASSERT_TRUE(visitor);
  send_message(visitor->socket.get(), "", in_a_minute());
  EXPECT_TRUE(visit.pursue(in_a_minute()));
}

TEST(Listeners, PassOverPortsThatAreTakenAndAdvertiseTheOneTheyGet) {
  const Descriptor taken = listen_on_loopback();
  const std::uint16_t port = Endpoint::of_socket(taken.get()).port();
  const Listening listening{endpoints({"127.0.0.2", "127.0.0.1"}),
                            {port, static_cast<std::uint16_t>(std::min(port + 99, 65535))},
                            {endpoints({"192.0.2.1"})[0], endpoints({"192.0.2.2"}, 80)[0]}};
  const Listeners listeners = open_listeners(listening, 0);
  const std::uint16_t got = listeners.endpoints.at(0).port();
  EXPECT_THAT(got, testing::AllOf(testing::Gt(port), testing::Le(port + 99)));
  EXPECT_EQ(listeners.endpoints.at(1).port(), got);
  EXPECT_EQ(listeners.advertised.at(0).text(), concat("192.0.2.1:", got));
  EXPECT_EQ(listeners.advertised.at(1).text(), "192.0.2.2:80");
}

}  // namespace
}  // namespace gloo_rocm
