#include "gloo_rocm/engine/kernel_task.h"

namespace gloo_rocm {

bool KernelTask::try_to_begin(const Task& task, const CallHeader& header,
                              std::chrono::milliseconds timeout) {
  auto [run, proxied] = queue_.try_to_start(task, header);
  if (!run) return false;
  run_ = std::move(run);
  gone_before_ = {};
  if (proxied) proxy_.begin(std::move(proxied), header, *queue_.control(), timeout);
  return true;
}

Progress KernelTask::advance() {
  const bool has_proxy_moved = proxy_.advance();
  const Progress progress = run_ ? run_->advance() : Progress::none;
  queue_.throw_kernel_failure();
  if (progress == Progress::done) run_.reset();
  if (run_) check_neighbours();
  if (!run_ && proxy_.is_idle()) return Progress::done;
  return has_proxy_moved || progress != Progress::none ? Progress::some : Progress::none;
}

// A neighbour may have ended right after its part of the call. So its end is an error only if a
// later launch has still waited for it.
void KernelTask::check_neighbours() {
  const Neighbourhood& near = *queue_.neighbourhood();
  for (std::size_t i = 0; i < near.windows.size(); ++i) {
    if (!near.is_gone(i, connections_.dead_ranks())) continue;
    if (gone_before_[i] == 0) gone_before_[i] = run_->launches() + 1;
    if (run_->last_ended() >= gone_before_[i] && run_->awaits(i)) throw LinkError(near.ranks[i]);
  }
}

std::vector<int> KernelTask::awaited() const {
  std::vector<int> ranks = proxy_.awaited();
  const std::vector<int>& neighbours = queue_.neighbourhood()->ranks;
  for (std::size_t i = 0; run_ && i < neighbours.size(); ++i) {
    if (run_->awaits(i)) ranks.push_back(neighbours[i]);
  }
  return ranks;
}

void KernelTask::abandon() noexcept {
  run_.reset();
  proxy_.abandon();
}

}  // namespace gloo_rocm
