#include "rccl/job.h"

#include <future>
#include <utility>

#include "support/thread.h"

namespace gloo_rocm::rccl {
namespace {

void withdraw_handle(ncclComm_t handle, ncclComm_t* place) {
  if (remove_handle(handle)) *place = nullptr;
}

// A program that does not wait learns of the error by polling either rank.
void end_on_ranks(const Job& job, const std::exception_ptr& error) {
  if (job.child) job.child->end_job(error);
  if (job.parent) job.parent->end_job(job.is_blocking ? nullptr : error);
}

// The job lets go of its ranks before it ends. So a communicator is never destroyed by a thread
// that nobody waits for.
std::shared_future<void> start(Job given) {
  const auto job = std::make_shared<Job>(std::move(given));
  const auto promise = std::make_shared<std::promise<void>>();
  std::shared_future<void> end = promise->get_future().share();
  const std::shared_future<void> earlier =
      job->parent ? job->parent->begin_job(end) : std::shared_future<void>();
  if (job->child) job->child->begin_job(end);
  const auto finish = [job, promise](const std::exception_ptr& error) {
    end_on_ranks(std::exchange(*job, {}), error);
    error ? promise->set_exception(error) : promise->set_value();
  };
  const auto run = [job, earlier, finish] {
    std::exception_ptr error;
    try {
      if (earlier.valid()) earlier.wait();
      job->run();
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    finish(error);
  };
  try {
    start_thread("gloo_rocm rccl", run).detach();
  } catch (const std::exception&) {
    finish(std::current_exception());
  }
  return end;
}

}  // namespace

void Job::add_child(ncclComm_t& newcomm, Config config, std::optional<int> gpu) {
  child = std::make_shared<Rank>(std::move(config), gpu);
  place = &newcomm;
  newcomm = handle = add_handle(child);
}

ncclResult_t run_jobs(std::vector<Job> jobs) {
  struct Awaited {
    ncclComm_t handle;
    ncclComm_t* place;
    std::shared_future<void> end{};
  };
  std::vector<Awaited> awaited;
  for (Job& job : jobs) {
    Awaited each{job.handle, job.place};
    const bool is_blocking = job.is_blocking;
    each.end = start(std::move(job));
    if (is_blocking) awaited.push_back(each);
  }
  std::exception_ptr first_error;
  for (const auto& [handle, place, end] : awaited) {
    try {
      end.get();
    } catch (const std::exception&) {
      if (!first_error) first_error = std::current_exception();
      withdraw_handle(handle, place);
    }
  }
  if (first_error) std::rethrow_exception(first_error);
  return awaited.size() < jobs.size() ? ncclInProgress : ncclSuccess;
}

void discard(Job& job) {
  withdraw_handle(job.handle, job.place);
}

}  // namespace gloo_rocm::rccl
