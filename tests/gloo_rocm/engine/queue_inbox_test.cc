// Which launches may end without telling the host.

#include "gloo_rocm/stream/queue_inbox.h"

#include <gmock/gmock.h>

#include <memory>
#include <numeric>
#include <vector>

namespace gloo_rocm {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class FollowedTurns : public testing::Test {
 protected:
  FollowedTurns() { inbox_.publish(control_.get()); }

  void post(std::uint32_t turn, bool is_on_stream_of_last = true, std::uint32_t id = 1) {
    LaunchRecord launch{};
    launch.id = id;
    launch.turn = turn;
    launch.serial = ++serial_;
    inbox_.post(std::move(launch), is_on_stream_of_last);
  }

  std::uint64_t request_reports() { return inbox_.request_reports(); }

  std::vector<std::uint32_t> followed() const {
    std::vector<std::uint32_t> turns(control_->followed_turns >> 32);
    std::iota(turns.begin(), turns.end(), static_cast<std::uint32_t>(control_->followed_turns));
    return turns;
  }

 private:
  std::unique_ptr<QueueControl> control_ = std::make_unique<QueueControl>();
  QueueInbox inbox_{[] {}};
  std::uint64_t serial_ = 0;
};

TEST_F(FollowedTurns, AreAllButTheLastOnItsStream) {
  for (const std::uint32_t turn : {UINT32_MAX, 0U, 1U}) post(turn);
  EXPECT_THAT(followed(), ElementsAre(UINT32_MAX, 0));
  post(2, /*is_on_stream_of_last=*/false);
  post(3);
  EXPECT_THAT(followed(), ElementsAre(2));
}

TEST_F(FollowedTurns, AreNotFollowedByACapturedLaunch) {
  post(1);
  post(0, /*is_on_stream_of_last=*/true, LaunchRecord::kCaptured);
  EXPECT_THAT(followed(), IsEmpty());
}

// Otherwise synchronize() could wait for a call that another thread makes later.
TEST_F(FollowedTurns, NeverIncludeALaunchWhoseReportHasBeenRequested) {
  post(1);
  post(2);
  EXPECT_EQ(request_reports(), 2U);
  EXPECT_THAT(followed(), IsEmpty());
  post(3);
  post(4);
  EXPECT_THAT(followed(), ElementsAre(3));
}

}  // namespace
}  // namespace gloo_rocm
