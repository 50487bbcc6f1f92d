#include "gloo_rocm/group/job.h"

#include <gmock/gmock.h>

#include "gloo_rocm/fault/protocol.h"
#include "gloo_rocm/group/connections.h"

namespace gloo_rocm {
namespace {

using Admission = Listener::Admission;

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
    proposal.write(request.put(Topic::proposal).put(path));
    const EventLoop::Lock lock = job_->loop().lock();
    WireReader reply(job_->on_query({Purpose::query, 1}, WireReader(request.bytes())));
    return AcceptorState::read(reply);
  }

  const std::shared_ptr<Job> job_ = std::make_shared<Job>(two_ranks());
};

TEST_F(JobDispatch, ALinkWaitsForAGroupThatIsAboutToBeMadeButNotForOneThatIsGone) {
  EXPECT_EQ(link_for(""), Admission::defer);
  const Connections world(job_, job_->ranks());
  EXPECT_EQ(link_for(""), Admission::accept);
  EXPECT_EQ(link_for("/1:0"), Admission::reject);
  EXPECT_EQ(link_for("/shrunk/shrunk"), Admission::defer);
  {
    const Connections survivors(job_, job_->ranks().subgroup("shrunk", {0, 1}));
    EXPECT_EQ(link_for("/shrunk"), Admission::accept);
  }
  EXPECT_EQ(link_for("/shrunk"), Admission::reject);
}

TEST_F(JobDispatch, APathOrARankThatNoGroupHasIsRejected) {
  const Connections world(job_, job_->ranks());
  for (const char* path : {"shrunk", "shrunk/shrunk", "/", "//shrunk"})
    EXPECT_EQ(link_for(path), Admission::reject) << path;
  for (const int from : {-1, 0, 2}) EXPECT_EQ(link_for("", from), Admission::reject) << from;
}

TEST_F(JobDispatch, AfterItsGoodbyeARankVotesOnlyWhereItHasVotedBefore) {
  EXPECT_EQ(propose("/before", {1}).promised, 1);
  job_->say_goodbye();
  EXPECT_EQ(propose("/before", {2}).promised, 2);
  EXPECT_TRUE(propose("/after", {2}).abstains);
  EXPECT_EQ(propose("/after", {0}).promised, 0);
}

}  // namespace
}  // namespace gloo_rocm
