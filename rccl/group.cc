#include "rccl/group.h"

#include <utility>
#include <vector>

#include "rccl/launch.h"
#include "rccl/per_thread.h"

namespace gloo_rocm::rccl {
namespace {

struct OpenGroup {
  std::vector<Call> calls;
  std::vector<Job> jobs;
  std::exception_ptr error;
};

thread_local int depth = 0;

// It exists from the thread's first start_group() on.
OpenGroup& open_group() {
  return per_thread<OpenGroup>();
}

}  // namespace

void submit(Call call) {
  if (depth > 0) return open_group().calls.push_back(std::move(call));
  launch({&call, 1});
}

ncclResult_t submit(Job job) {
  std::vector<Job> alone;
  (depth > 0 ? open_group().jobs : alone).push_back(std::move(job));
  return run_jobs(std::move(alone));
}

void spoil_group(const std::exception_ptr& error) noexcept {
  if (depth > 0 && !open_group().error) open_group().error = error;
}

void start_group() {
  open_group();
  ++depth;
}

ncclResult_t end_group() {
  if (depth == 0) throw UsageError("this thread has not called ncclGroupStart");
  if (--depth > 0) return ncclSuccess;
  OpenGroup group = std::exchange(open_group(), {});
  try {
    if (group.error) {
      for (const Call& call : group.calls) call.skip();
      std::rethrow_exception(group.error);
    }
    launch(group.calls);
  } catch (const std::exception&) {
    for (Job& job : group.jobs) discard(job);
    throw;
  }
  group.calls.clear();  // A job may destroy their communicator.
  return run_jobs(std::move(group.jobs));
}

}  // namespace gloo_rocm::rccl

ncclResult_t ncclGroupStart() {
  return gloo_rocm::rccl::guard(__func__, gloo_rocm::rccl::start_group);
}

ncclResult_t ncclGroupEnd() {
  return gloo_rocm::rccl::guard(__func__, gloo_rocm::rccl::end_group);
}
