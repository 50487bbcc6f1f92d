#include "gloo_rocm/engine/proxy.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "support/thread.h"

namespace gloo_rocm {
namespace {

constexpr std::size_t kMostCachedSchedules = 256;

bool has_transfers(const Step& step) {
  return !step.round->sends.empty() || !step.round->receives.empty();
}

}  // namespace

void ProxyWorkspace::serve(const ProxiedTask& proxied, QueueControl& control, unsigned rail) {
  proxied_ = &proxied;
  const std::size_t channels = proxied.planned.geometry.channels_per_rail;
  channels_ = std::span(control.steps).subspan(rail * channels, channels);
  rail_ = rail;
}

void ProxyWorkspace::begin(const ScheduledTask& task) {
  task_ = &task;
  for (std::uint32_t lane = 0; lane < steps_.size(); ++lane) steps_[lane] = lane;
}

// A channel that has put this step has finished the lane's last, so the incoming buffer is free.
bool ProxyWorkspace::prepare(const Step& step) {
  return !has_transfers(step) || std::ranges::all_of(channels_, [&](QueueControl::Steps& steps) {
    return read_shared(steps.put) > steps_[step.lane];
  });
}

// A plan may send a short block to a rank that receives it into a bundle. So blocks travel whole,
// unless shares are uneven, which no plan with bundles allows.
Extent ProxyWorkspace::locate(const Step& step, Operand operand, int place,
                              bool is_incoming) const {
  std::byte* buffer = proxied_->ring->data + proxy_buffer_start(rail_, step.lane, is_incoming);
  operand.is_bundle |= !proxied_->is_uneven;
  return {buffer + place * step.slice.block_bytes, task_->layout->size_of(operand, step.slice)};
}

Outgoing ProxyWorkspace::outgoing(const Step& step, const Schedule::Send& send) {
  const auto [data, bytes] = locate(step, send.source, send.place, /*is_incoming=*/false);
  return {data, bytes, proxied_->ring};
}

Incoming ProxyWorkspace::incoming(const Step& step, const Schedule::Receive& receive) {
  const auto [data, bytes] = locate(step, receive.target, receive.place, /*is_incoming=*/true);
  return {data, bytes, /*may_borrow=*/false, proxied_->ring};
}

void ProxyWorkspace::combine(const Step& step, std::span<const Incoming> /*received*/) {
  std::uint32_t& number = steps_[step.lane];
  for (QueueControl::Steps& steps : channels_.first(has_transfers(step) ? channels_.size() : 0))
    std::atomic_ref(steps.moved.count).store(number + 1, std::memory_order_release);
  number += proxied_->planned.geometry.lanes;
}

Proxy::Proxy(Connections& connections, Traffic traffic)
    : connections_(connections),
      traffic_(traffic),
      pool_(per_process<ScratchPool>()),
      rails_(connections, traffic, *pool_) {}

void Proxy::begin(std::shared_ptr<const ProxiedTask> task, const CallHeader& header,
                  QueueControl& control, std::chrono::milliseconds timeout) {
  const PlannedTask& planned = task->planned;
  const auto rails = static_cast<int>(planned.geometry.rails);
  if (cache_.size() == kMostCachedSchedules) cache_.clear();
  schedules_ = &cache_
                    .try_emplace({planned.program, rails}, connections_, traffic_,
                                 planned.program->proxied, rails, timeout)
                    .first->second;
  task_ = std::move(task);
  header_ = header;
  control_ = &control;
  is_running_ = false;
}

bool Proxy::try_to_start_rails() {
  const std::vector<Schedule>& schedules = schedules_->get();
  if (schedules.empty()) return false;
  ScheduledTask& task = rails_.first().task();
  task.layout = &task_->layout;
  task.is_pairwise = header_.signature.is_pairwise();
  rails_.begin(schedules, task_->planned.tiling, header_, [this](int rail) {
    workspaces_[rail].serve(*task_, *control_, rail);
    return &workspaces_[rail];
  });
  return is_running_ = true;
}

bool Proxy::advance() {
  if (is_idle() || (!is_running_ && !try_to_start_rails())) return false;
  const bool has_moved = rails_.first().advance();
  const bool is_done = rails_.is_done();
  if (is_done) task_.reset();
  has_moved_ |= has_moved || is_done;
  return has_moved || is_done;
}

bool Proxy::take_progress() {
  has_moved_ |= rails_.take_others_progress();
  return std::exchange(has_moved_, false);
}

std::vector<int> Proxy::awaited() const {
  if (is_idle()) return {};
  if (!is_running_) return schedules_->missing_peers();
  return rails_.awaited();
}

void Proxy::abandon() noexcept {
  rails_.abandon();
  task_.reset();
}

}  // namespace gloo_rocm
