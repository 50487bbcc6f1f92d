// Turns calls into jobs and drives each to its end, on the caller's thread.
#pragma once

#include <chrono>
#include <exception>
#include <map>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "gloo_rocm/engine/call.h"
#include "gloo_rocm/engine/executor.h"
#include "gloo_rocm/engine/host_workspace.h"
#include "gloo_rocm/engine/mesh.h"
#include "gloo_rocm/engine/patience.h"

namespace gloo_rocm {

class Engine {
 public:
  Engine(std::unique_ptr<Mesh> mesh, bool is_always_ordered)
      : mesh_(std::move(mesh)), is_always_ordered_(is_always_ordered) {}

  Group group() const { return mesh_->group(); }
  Algorithm last_algorithm() const { return algorithm_; }

  /// Comes first in every call. One that is then refused on this rank alone still takes its number,
  /// or the next would be paired with the other ranks' previous one.
  void count_call() { ++call_.sequence; }

  /// Runs a call whose buffers have been checked, in `device` if that is not null. After a call
  /// has failed midway, this throws its error again.
  void run(const Signature& signature, const ConstBuffer& input, const Buffer& output,
           Workspace* device, std::chrono::milliseconds timeout);

 private:
  void choose(const Signature& signature);

  template <class Space>
  void drive(Executor<Space>& executor, Space& space, std::chrono::milliseconds timeout);

  template <class Space>
  Progress sleep(Executor<Space>& executor, const Patience& patience,
                 std::chrono::milliseconds timeout);

  template <class Space>
  Failure overdue(const Executor<Space>& executor, std::chrono::milliseconds timeout) const;

  void wake_peers();

  /// Tells the other ranks of the current exception, and throws it as a public error.
  [[noreturn]] void report();

  std::unique_ptr<Mesh> mesh_;
  bool is_always_ordered_;
  std::exception_ptr failure_;

  // The last call. A call with the same signature reuses its choices.
  Call call_;
  Algorithm algorithm_ = Algorithm::automatic;
  Job job_;

  std::map<std::tuple<Collective, Algorithm, int>, Schedule> schedules_;  // The int is the root.
  HostWorkspace host_;
  Executor<HostWorkspace> host_executor_;
  Executor<Workspace> device_executor_;
  std::vector<pollfd> events_;
};

}  // namespace gloo_rocm
