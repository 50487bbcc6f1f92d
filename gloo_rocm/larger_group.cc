#include "gloo_rocm/larger_group.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/communicator.h"
#include "gloo_rocm/submit.h"
#include "rendezvous/rendezvous.h"

namespace gloo_rocm::detail {
namespace {

using std::chrono::milliseconds;

class HookedRendezvous final : public Rendezvous {
 public:
  HookedRendezvous(LargerGroup::Hooks hooks, bool is_root)
      : Rendezvous("the growing group", Users::this_start),
        hooks_(std::move(hooks)),
        has_joined_(is_root) {}

  void publish(const std::string& unique_id) override { hooks_.publish(unique_id); }
  std::string fetch(milliseconds /*timeout*/) override { return hooks_.unique_id; }
  void leave() override { has_joined_ = true; }
  bool tells_late_ranks() const override { return false; }  // The ranks try again.

  Deadline poll() override {
    if (!hooks_.poll) return Deadline::never();
    hooks_.poll(has_joined_);
    return Deadline::after(milliseconds(50));
  }

 private:
  const LargerGroup::Hooks hooks_;
  bool has_joined_;
};

}  // namespace

milliseconds LargerGroup::time_for_step(const Settings& settings) {
  return std::min(settings.timeout, timers::kStepOfGrowing);
}

// Only ranks that have been given the unique ID can join, so the job's name has no use here.
LargerGroup::LargerGroup(Settings settings, const Meeting& meeting, int members)
    : members_(members),
      job_(std::make_shared<Job>(std::move(settings))),
      self_(listen(*job_, meeting)) {
  self_.job = {};
}

void LargerGroup::start(Hooks hooks) {
  const milliseconds timeout = time_for_step(job_->settings());
  HookedRendezvous rendezvous(std::move(hooks), self_.rank == 0);
  bootstrap(*job_, self_, rendezvous, timeout);
  std::vector<int> parent_ranks(self_.group_size, kNewcomer);
  for (int rank = 0; rank < members_; ++rank) parent_ranks[rank] = rank;
  communicator_ = std::make_unique<CommunicatorImpl>(job_, job_->ranks(), std::move(parent_ranks));
  communicator_->run_first_barrier(timeout);
}

// The members' agreement may have had to wait for a silent rank.
void LargerGroup::confirm() {
  const milliseconds timeout = time_for_step(job_->settings()) + 2 * timers::kSilence;
  submit<void>(*communicator_, Collective::barrier, Form::plain, {.timeout = timeout},
               [](CallBuilder& /*call*/) {});
}

}  // namespace gloo_rocm::detail
