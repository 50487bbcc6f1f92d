// All the rails of one kind of traffic, which run one task together.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "gloo_rocm/engine/rail.h"

namespace gloo_rocm {

/// For the thread that drives the engine. That thread advances the first rail itself.
class Rails {
 public:
  Rails(Connections& connections, Traffic traffic, ScratchPool& pool)
      : connections_(connections),
        traffic_(traffic),
        pool_(pool),
        first_(connections, traffic, pool) {}

  Rail& first() { return first_; }
  const Rail& first() const { return first_; }

  /// Starts the first rail's task on one rail for each schedule. `workspace_of` takes a rail's
  /// index, and returns what Rail::begin() takes.
  template <class WorkspaceOf>
  void begin(std::span<const Schedule> schedules, const Tiling& tiling, const CallHeader& header,
             WorkspaceOf workspace_of) {
    const int count = static_cast<int>(schedules.size());
    for (int index = static_cast<int>(others_.size()) + 1; index < count; ++index)
      others_.push_back(std::make_unique<ThreadedRail>(connections_, traffic_, index, pool_));
    ScheduledTask& task = first_.task();
    for (int index = count - 1; index >= 0; --index) {
      task.schedule = &schedules[index];
      task.tiling = tiling.on_rail(index, count);
      Workspace* workspace = workspace_of(index);
      index == 0 ? first_.begin(header, workspace)
                 : others_[index - 1]->begin(task, header, workspace);
    }
  }

  /// Throws the error of any rail that has failed.
  bool is_done() const {
    bool are_done = first_.is_done();
    for (const auto& rail : others_) are_done &= rail->is_done();
    return are_done;
  }

  /// Whether any rail but the first has made progress since the last call.
  bool take_others_progress() {
    bool has_moved = false;
    for (const auto& rail : others_) has_moved |= rail->take_progress();
    return has_moved;
  }

  /// Prefers the ranks that have yet to send, which are the likelier cause of a stall.
  std::vector<int> awaited() const {
    AwaitedRanks ranks = first_.awaited();
    for (const auto& rail : others_) rail->add_awaited(ranks);
    return std::move(ranks.senders.empty() ? ranks.receivers : ranks.senders);
  }

  void abandon() noexcept {
    others_.clear();
    first_.abandon();
  }

 private:
  Connections& connections_;
  const Traffic traffic_;
  ScratchPool& pool_;
  Rail first_;
  std::vector<std::unique_ptr<ThreadedRail>> others_;  // Made on first use.
};

}  // namespace gloo_rocm
