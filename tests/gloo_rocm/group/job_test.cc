#include "gloo_rocm/group/job.h"

#include <gmock/gmock.h>

#include "gloo_rocm/fault/protocol.h"
#include "gloo_rocm/group/connections.h"

namespace gloo_rocm {
namespace {

using Admission = Listener::Admission;
using Standing = AcceptorState::Standing;

// Rank 0 of a job of two. Rank 1 has no address, so nothing is ever sent.
class JobDispatch : public testing::Test {
 protected:
  JobDispatch() {
    const PeerInfo self = job_->listen({{Endpoint::parse("127.0.0.1", 0).value()}, {}, {}});
    job_->start({Token("token"), {self, {}}});
  }

  static Settings two_ranks() {
    Settings settings;
    settings.size = 2;
    return settings;
  }

  Admission link_for(const std::string& path, int from = 1) const {
    const EventLoop::Lock lock = job_->loop().lock();
    return job_->screen({Purpose::link, from, 0, path}, nullptr);
  }

  AcceptorState propose(const std::string& path, const Proposal& proposal) const {
    WireWriter request;
    AgreementRequest{.proposal = proposal}.write(request.put(Topic::agreement));
    const EventLoop::Lock lock = job_->loop().lock();
    WireReader reply(job_->on_query({Purpose::query, 1, 0, path}, WireReader(request.bytes())));
    return AcceptorState::read(reply);
  }

  const std::shared_ptr<Job> job_ = std::make_shared<Job>(two_ranks());
};

TEST_F(JobDispatch, ALinkWaitsForAGroupThatIsAboutToBeMadeButNotForOneThatIsGone) {
  EXPECT_EQ(link_for(""), Admission::defer);
  const Connections world(job_, job_->ranks());
  EXPECT_EQ(link_for(""), Admission::accept);
  EXPECT_EQ(link_for("/1:0"), Admission::reject);
  EXPECT_EQ(link_for("/shrunk.2"), Admission::defer);
  {
    const Connections survivors(job_, job_->ranks().survivors("", {0, 1}));
    EXPECT_EQ(link_for("/shrunk.1"), Admission::accept);
  }
  EXPECT_EQ(link_for("/shrunk.1"), Admission::reject);
}

TEST_F(JobDispatch, APathOrARankThatNoGroupHasIsRejected) {
  const Connections world(job_, job_->ranks());
  for (const char* path : {"shrunk.1", "/shrunk.0", "/shrunk.x", "/", "//shrunk.1"})
    EXPECT_EQ(link_for(path), Admission::reject) << path;
  for (const int from : {-1, 0, 2}) EXPECT_EQ(link_for("", from), Admission::reject) << from;
}

TEST_F(JobDispatch, AfterItsGoodbyeARankVotesOnlyWhereItHasVotedBefore) {
  const Connections before(job_, job_->ranks().subgroup("before", {0, 1}));
  const Connections after(job_, job_->ranks().subgroup("after", {0, 1}));
  EXPECT_EQ(propose("/before", {1}).promised, 1);
  job_->say_goodbye();
  EXPECT_EQ(propose("/before", {2}).promised, 2);
  EXPECT_EQ(propose("/after", {2}).standing, Standing::abstains);
  EXPECT_EQ(propose("/after", {0}).promised, 0);
}

// A blank vote could let a rank that comes back after a long time make a second group.
TEST_F(JobDispatch, ARankThatHasForgottenAGroupDoesNotVoteOnIt) {
  const Connections world(job_, job_->ranks());
  auto latest = std::make_unique<Connections>(job_, world.ranks().survivors("", {0, 1}));
  EXPECT_EQ(propose("/shrunk.1", {5}).standing, Standing::present);
  const auto shrink = [&] {
    latest = std::make_unique<Connections>(job_, latest->ranks().survivors("", {0, 1}));
  };
  for (std::size_t count = 0; count < Agreements::kRemembered; ++count) shrink();
  EXPECT_EQ(propose("/shrunk.1", {}).standing, Standing::withdrawn);
  EXPECT_EQ(propose("/shrunk.1", {}).promised, 5);
  shrink();
  EXPECT_EQ(propose("/shrunk.1", {6}).standing, Standing::superseded);
  latest.reset();
  EXPECT_EQ(propose("/shrunk.1", {6}).standing, Standing::forgotten);
  EXPECT_EQ(link_for("/shrunk.1"), Admission::reject);
}

TEST_F(JobDispatch, AForgottenGroupIsNotExpectedAgain) {
  const Connections world(job_, job_->ranks());
  std::make_unique<Connections>(job_, world.ranks().survivors("", {0, 1})).reset();
  for (std::size_t count = 0; count < Agreements::kRemembered; ++count)
    const Connections part(job_, world.ranks().subgroup(concat(count), {0, 1}));
  EXPECT_EQ(propose("/shrunk.1", {6}).standing, Standing::forgotten);
}

}  // namespace
}  // namespace gloo_rocm
