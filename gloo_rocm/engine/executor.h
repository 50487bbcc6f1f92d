// Runs a schedule over links. The executor is the only code that does so, for every collective,
// link and kind of memory. It never blocks: the thread that drives it decides how to wait.
//
// Slice s runs in lane s % lanes. The lanes take turns, one round each, and that order of steps is
// the order of the transfers on every link. Sends may run ahead of receives by one step per lane,
// which keeps links busy while this rank combines. No step waits for a later step, on any rank, so
// the earliest unfinished step in the group can always advance, and nothing deadlocks. That also
// holds if uneven shares give ranks different numbers of slices: each rank's steps are then a
// subsequence of one global order.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "gloo_rocm/core/call_header.h"
#include "gloo_rocm/core/workspace.h"

namespace gloo_rocm {

/// `Space` is Workspace, or a final class derived from it whose calls can be inlined.
template <class Space>
class Executor {
 public:
  /// `task` and `header` must stay valid until advance() has returned `done`.
  void begin(const ScheduledTask& task, const CallHeader& header, Space& space) {
    task_ = &task;
    header_ = &header;
    label_ = header.label();
    space_ = &space;
    space.begin(task);
    busy_lanes_ = task.tiling.lanes();
    for (int index = 0; index < busy_lanes_; ++index) {
      lanes_[index].step.lane = index;
      begin_slice(lanes_[index], index);
    }
    end_of_lanes_ = lanes_.data() + busy_lanes_;
    sending_ = receiving_ = lanes_.data();
    sends_.reset(task.schedule->most_transfers);
    receives_.reset(task.schedule->most_transfers);
  }

  /// Does what can be done without waiting, up to the end of one step. When it is done, the links
  /// have yet to be flushed.
  Progress advance() {
    has_moved_ = false;
    if (busy_lanes_ > 0) {
      send_ahead();
      if (receiving_->phase != Phase::preparing && receive(receiving_->step) &&
          receiving_->phase == Phase::sent) {
        finish_step(*receiving_);
      }
    }
    if (busy_lanes_ == 0 && space_->is_finished()) return Progress::done;
    return has_moved_ ? Progress::some : Progress::none;
  }

  /// For a task of one slice, before advance(): sends what its first round sends, and does nothing
  /// else. From then on, all transfers have this `label`.
  Progress send_first_round(const Label& label) {
    has_moved_ = false;
    label_ = label;
    send_ahead();
    if (sending_->phase == Phase::sent) return Progress::done;
    return has_moved_ ? Progress::some : Progress::none;
  }

  /// The label of the last transfer that was tried.
  const Label& label() const { return label_; }

  /// Whether the executor is waiting for the workspace, which has no event to sleep on.
  bool awaits_workspace() const {
    return busy_lanes_ == 0 || std::any_of(lanes_.begin(), lanes_.end(), [](const LaneState& lane) {
             return lane.phase == Phase::preparing;
           });
  }

  /// Whether the step that finishes next is in the first slice of its lane.
  bool is_at_start() const {
    return busy_lanes_ > 0 && std::cmp_less(receiving_->slice_index, task_->tiling.lanes());
  }

  /// Visits the transfers that have begun and are not done.
  template <class OnSend, class OnReceive>
  void for_each_pending(OnSend on_send, OnReceive on_receive) const {
    for (const std::size_t i : sends_.pending) on_send(sending_->step.round->sends[i]);
    for (const std::size_t i : receives_.pending) on_receive(receiving_->step.round->receives[i]);
  }

 private:
  enum class Phase : std::uint8_t { preparing, sending, sent, idle };

  struct LaneState {
    Step step;
    std::size_t slice_index = 0;
    Phase phase = Phase::idle;
  };

  // One step's transfers in one direction, by their index in the round.
  template <class State>
  struct Transfers {
    std::vector<State> states;
    std::vector<std::size_t> pending;
    std::size_t begun = 0;

    void reset(std::size_t most) {
      if (states.size() < most) states.resize(most);
      pending.clear();
      begun = 0;
    }
  };

  void begin_slice(LaneState& lane, std::size_t index) {
    lane.slice_index = index;
    lane.step.slice = task_->tiling.slice(index);
    lane.step.round = task_->schedule->rounds.data();
    lane.phase = Phase::preparing;
  }

  // Lanes fall idle in the order of their turns, so this loops only at the end of a task.
  LaneState* next_busy(LaneState* lane) {
    do {
      if (++lane == end_of_lanes_) lane = lanes_.data();
    } while (lane->phase == Phase::idle);
    return lane;
  }

  void prepare_lanes() {
    for (LaneState* lane = lanes_.data(); lane != end_of_lanes_; ++lane) {
      if (lane->phase != Phase::preparing || !space_->prepare(lane->step)) continue;
      lane->phase = Phase::sending;
      has_moved_ = true;
    }
  }

  void send_ahead() {
    prepare_lanes();
    while (sending_->phase == Phase::sending && send(sending_->step)) {
      sending_->phase = Phase::sent;
      has_moved_ = true;
      sending_ = next_busy(sending_);
    }
  }

  const Label& label_for(const Operand& operand) {
    if (task_->is_pairwise)
      label_ = header_->with_share(task_->layout->share_of(operand).bytes).label();
    return label_;
  }

  // Begins the `planned` transfers, or retries the pending transfers. True when all are done.
  // An empty transfer only compares the ranks' call headers, so slices after the first skip it.
  template <class State, class Planned, class Begin, class Try>
  bool advance_transfers(const Step& step, Transfers<State>& transfers,
                         const std::vector<Planned>& planned, Begin begin, Try attempt) {
    const auto is_done = [&](std::size_t i) {
      const Progress progress = attempt(planned[i], transfers.states[i]);
      if (progress != Progress::none) has_moved_ = true;
      return progress == Progress::done;
    };
    if (!transfers.pending.empty()) std::erase_if(transfers.pending, is_done);
    for (const Planned& transfer : std::span(planned).subspan(transfers.begun)) {
      const std::size_t i = transfers.begun++;
      transfers.states[i] = begin(transfer);
      if (step.slice.start > 0 && transfers.states[i].size == 0) continue;
      if (!is_done(i)) transfers.pending.push_back(i);
    }
    return transfers.pending.empty();
  }

  bool send(const Step& step) {
    const bool is_done = advance_transfers(
        step, sends_, step.round->sends,
        [&](const Schedule::Send& send) {
          Outgoing message = space_->outgoing(step, send);
          message.is_flushed_later = true;
          return message;
        },
        [&](const Schedule::Send& send, Outgoing& state) {
          return send.links->send(send.peers, label_for(send.source), state);
        });
    if (is_done) sends_.begun = 0;
    return is_done;
  }

  bool receive(const Step& step) {
    return advance_transfers(
        step, receives_, step.round->receives,
        [&](const Schedule::Receive& receive) { return space_->incoming(step, receive); },
        [&](const Schedule::Receive& receive, Incoming& state) {
          return receive.links->receive(receive.peer, label_for(receive.target), state);
        });
  }

  // Runs only after the step's sends, because a combine may overwrite what the sends read.
  void finish_step(LaneState& lane) {
    const Schedule::Round& round = *lane.step.round;
    const auto received = std::span(receives_.states).first(std::exchange(receives_.begun, 0));
    space_->combine(lane.step, received);
    for (std::size_t i = 0; i < received.size(); ++i) {
      if (received[i].loan != nullptr) round.receives[i].links->end_loan(round.receives[i].peer);
    }
    has_moved_ = true;

    const std::size_t next_slice = lane.slice_index + task_->tiling.lanes();
    if (&round != &task_->schedule->rounds.back()) {
      ++lane.step.round;
      lane.phase = Phase::preparing;
    } else if (next_slice < task_->tiling.slice_count()) {
      begin_slice(lane, next_slice);
    } else {
      lane.phase = Phase::idle;
      if (--busy_lanes_ == 0) return;
      if (sending_ == &lane) sending_ = next_busy(sending_);
    }
    receiving_ = next_busy(&lane);
  }

  const ScheduledTask* task_ = nullptr;
  const CallHeader* header_ = nullptr;
  Label label_{};
  Space* space_ = nullptr;

  std::array<LaneState, kMaxLanes> lanes_;
  LaneState* end_of_lanes_ = nullptr;  // The end of the lanes that the task uses.
  int busy_lanes_ = 0;
  LaneState* sending_ = nullptr;    // The lane whose turn it is to send.
  LaneState* receiving_ = nullptr;  // The lane whose step finishes next.
  Transfers<Outgoing> sends_;
  Transfers<Incoming> receives_;
  bool has_moved_ = false;
};

}  // namespace gloo_rocm
