// The matcher against two plain lists that are searched from the start.

#include "gloo_rocm/p2p/matcher.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>
#include <set>

#include "gloo_rocm/calls.h"

namespace gloo_rocm {
namespace {

constexpr int kPeers = 3;

bool matches(const P2pCall* receive, const IncomingMessage* message) {
  return receive->tag == message->tag && receive->is_stream_ordered == message->is_stream_ordered &&
         (receive->peer == message->peer || receive->peer == kAnyRank);
}

template <class Entry, class Test>
Entry* take_first(std::vector<Entry*>& entries, Test test) {
  const auto found = std::ranges::find_if(entries, test);
  if (found == entries.end()) return nullptr;
  Entry* entry = *found;
  entries.erase(found);
  return entry;
}

// The parameter is the number of tags. Few tags make long queues, and many make the table grow.
class RandomMatching : public testing::TestWithParam<std::uint64_t> {
 protected:
  template <class Entry>
  Entry& make(std::deque<Entry>& all) {
    Entry& entry = all.emplace_back();
    entry.tag = random_() % GetParam() << random_() % 2 * 32;
    entry.peer = static_cast<int>(random_() % kPeers);
    entry.is_stream_ordered = random_() % 8 == 0;
    return entry;
  }

  void post() {
    P2pCall& receive = make(all_receives_);
    if (random_() % 4 == 0) receive.peer = kAnyRank;
    const IncomingMessage* expected =
        take_first(messages_, [&](const auto* message) { return matches(&receive, message); });
    if (expected == nullptr) receives_.push_back(&receive);
    ASSERT_EQ(matcher_.post(receive), expected);
  }

  void arrive() {
    IncomingMessage& message = make(all_messages_);
    message.number = all_messages_.size();
    const P2pCall* expected =
        take_first(receives_, [&](const auto* receive) { return matches(receive, &message); });
    if (expected == nullptr) messages_.push_back(&message);
    ASSERT_EQ(matcher_.arrive(message), expected);
  }

  void withdraw() {
    if (receives_.empty()) return;
    P2pCall* receive = receives_[random_() % receives_.size()];
    std::erase(receives_, receive);
    matcher_.withdraw(*receive);
  }

  void expect_same_receives() const {
    EXPECT_EQ(matcher_.receives(), receives_.size());
    for (const int peer : {kAnyRank, 0, 1, 2}) {
      std::multiset<P2pCall*> expected(receives_.begin(), receives_.end());
      std::erase_if(expected, [peer](const P2pCall* receive) { return receive->peer != peer; });
      const std::vector<P2pCall*> listed = matcher_.list_receives_from(peer);
      EXPECT_EQ(std::multiset(listed.begin(), listed.end()), expected);
      EXPECT_EQ(matcher_.receives_from(peer), expected.size());
    }
  }

  std::mt19937_64 random_{GetParam()};
  std::deque<P2pCall> all_receives_;
  std::deque<IncomingMessage> all_messages_;
  std::vector<P2pCall*> receives_;
  std::vector<IncomingMessage*> messages_;
  Matcher matcher_;
};
INSTANTIATE_TEST_SUITE_P(, RandomMatching, testing::Values(1, 10, 600));

TEST_P(RandomMatching, TakesTheEarliestThatMatches) {
  for (const unsigned percent_of_posts : {90, 10, 50, 10, 90}) {
    for (int step = 0; step < 1000 && !HasFailure(); ++step) {
      random_() % 100 < percent_of_posts ? post() : arrive();
      if (random_() % 10 == 0) withdraw();
    }
    expect_same_receives();
    while (percent_of_posts == 50 && !receives_.empty()) withdraw();
  }
}

TEST(Matcher, AReceiveThatIsPostedAgainKeepsItsPlace) {
  Matcher matcher;
  std::array<P2pCall, 3> receives;
  std::array<IncomingMessage, 4> messages;
  for (P2pCall& receive : receives) matcher.post(receive);
  ASSERT_EQ(matcher.arrive(messages[0]), receives.data());
  ASSERT_TRUE(matcher.is_latest_match(receives[0]));
  ASSERT_EQ(matcher.post(receives[0]), nullptr);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(matcher.arrive(messages[i + 1]), &receives[i]);
  EXPECT_FALSE(matcher.is_latest_match(receives[0]));
}

}  // namespace
}  // namespace gloo_rocm
