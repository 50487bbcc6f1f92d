// A function of the API that makes or ends a communicator, and so waits for other ranks. It runs on
// a thread of its own, so that one thread of the program can serve several ranks, or need not wait.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "rccl/rank.h"

namespace gloo_rocm::rccl {

struct Job {
  std::function<void()> run;
  bool is_blocking = true;

  /// The jobs of one parent run in order. The child is the rank that the job starts.
  std::shared_ptr<Rank> parent{};
  std::shared_ptr<Rank> child{};

  /// The child's handle, and where the program has it.
  ncclComm_t handle = nullptr;
  ncclComm_t* place = nullptr;

  /// Makes the child, and gives the program its handle.
  void add_child(ncclComm_t& newcomm, Config config, std::optional<int> gpu);
};

/// Starts all jobs, and waits for those that block. Returns ncclInProgress if there are others.
/// Throws the first error of a job that blocks, whose child is then gone.
ncclResult_t run_jobs(std::vector<Job> jobs);

/// For a job that is not going to run.
void discard(Job& job);

}  // namespace gloo_rocm::rccl
