#include "gloo_rocm/hip/staging.h"

#include <tuple>
#include <utility>

namespace gloo_rocm {
namespace {

// The CPU combines this much sooner than a kernel can start, above all on a GPU that processes
// take turns on: copies do not wait for a turn.
constexpr std::size_t kMostCombinedOnHost = 32 << 10;

}  // namespace

StagingWorkspace::Tray::Tray(std::size_t round_bytes)
    : outbox(allocate_pinned(round_bytes)),
      inbox(allocate_pinned(round_bytes)),
      own(allocate_pinned(kMostCombinedOnHost)),
      scratch(allocate_on_device(round_bytes + kBlockAlignment)) {}

// A round has room for two cache lines per rank, and a combine has at most one source per rank.
StagingWorkspace::StagingWorkspace(int device, int lanes, std::size_t round_bytes)
    : lanes_(device, lanes, round_bytes / (2 * kBlockAlignment)) {
  while (std::ssize(trays_) < lanes) trays_.emplace_back(round_bytes);
}

void StagingWorkspace::leak() {
  lanes_.leak();
  for (Tray& tray : trays_) {
    for (PinnedMemory* memory : {&tray.outbox, &tray.inbox, &tray.own})
      std::ignore = memory->release();
    std::ignore = tray.scratch.release();
  }
}

void StagingWorkspace::start_copy(void* to, const void* from, std::size_t bytes) {
  const CurrentDevice current(lanes_.device());
  lanes_[0].copy(to, from, bytes);
  lanes_[0].mark();
}

void StagingWorkspace::begin(const ScheduledTask& task) {
  task_ = &task;
  phase_ = phase_of(*task.layout);
}

Extent StagingWorkspace::locate(const Step& step, const Operand& operand) const {
  return task_->layout->locate(operand, step.slice, trays_[step.lane].scratch.get() + phase_);
}

// An idle lane has also emptied the inbox of the last step.
bool StagingWorkspace::prepare(const Step& step) {
  if (!std::exchange(trays_[step.lane].has_staged, true)) stage(step);
  return lanes_[step.lane].is_idle();
}

void StagingWorkspace::stage(const Step& step) {
  Tray& tray = trays_[step.lane];
  const Extent input = input_to_combine_on_host(step);
  tray.input_on_host = nullptr;
  if (step.round->sends.empty() && input.bytes == 0) return;

  const CurrentDevice current(lanes_.device());
  Lane& lane = lanes_[step.lane];
  int last_place = -1;
  for (const Schedule::Send& send : step.round->sends) {
    if (std::exchange(last_place, send.place) == send.place) continue;
    const Extent source = locate(step, send.source);
    std::byte* place = tray.outbox.get() + send.place * step.slice.block_bytes;
    lane.copy(place, source.data, source.bytes);
    if (input.bytes > 0 && source == input) tray.input_on_host = place;
  }
  if (input.bytes > 0 && tray.input_on_host == nullptr) {
    lane.copy(tray.own.get(), input.data, input.bytes);
    tray.input_on_host = tray.own.get();
  }
  lane.mark();
}

// Empty unless the step has one small combine, of this rank's input and what it borrows.
Extent StagingWorkspace::input_to_combine_on_host(const Step& step) const {
  if (step.round->combines.size() != 1) return {};
  const Schedule::Combine& combine = step.round->combines.front();
  Extent input;
  for (const auto& [operand, lender] : combine.sources) {
    if (lender >= 0) continue;
    if (operand.area != Area::input || input.data != nullptr) return {};
    input = locate(step, operand);
  }
  const bool is_needless =
      task_->arithmetic.is_copy(combine) && input == locate(step, combine.target);
  return is_needless || input.bytes > kMostCombinedOnHost ? Extent{} : input;
}

Outgoing StagingWorkspace::outgoing(const Step& step, const Schedule::Send& send) {
  return {trays_[step.lane].outbox.get() + send.place * step.slice.block_bytes,
          locate(step, send.source).bytes};
}

Incoming StagingWorkspace::incoming(const Step& step, const Schedule::Receive& receive) {
  return {trays_[step.lane].inbox.get() + receive.place * step.slice.block_bytes,
          locate(step, receive.target).bytes};
}

void StagingWorkspace::combine(const Step& step, std::span<const Incoming> received) {
  Tray& tray = trays_[step.lane];
  tray.has_staged = false;
  if (received.empty() && step.round->combines.empty()) return;

  const CurrentDevice current(lanes_.device());
  Lane& lane = lanes_[step.lane];
  const bool is_on_host = tray.input_on_host != nullptr;
  for (std::size_t i = 0; i < received.size(); ++i) {
    const Schedule::Receive& receive = step.round->receives[i];
    if (is_on_host && receive.borrows) continue;
    lane.copy(locate(step, receive.target).data, received[i].data, received[i].size);
  }
  if (is_on_host) {
    combine_on_host(step, received);
  } else {
    for (const Schedule::Combine& each : step.round->combines) {
      sources_.clear();
      for (const Schedule::Source& source : each.sources)
        sources_.push_back(locate(step, source.operand).data);
      lane.combine(locate(step, each.target), sources_, task_->arithmetic, each);
    }
  }
  lane.mark();
}

void StagingWorkspace::combine_on_host(const Step& step, std::span<const Incoming> received) {
  const Tray& tray = trays_[step.lane];
  const Schedule::Combine& combine = step.round->combines.front();
  const Arithmetic& arithmetic = task_->arithmetic;
  const auto [target, bytes] = locate(step, combine.target);
  const std::byte* result = tray.input_on_host;
  if (!arithmetic.is_copy(combine)) {
    sources_.clear();
    for (const auto& [operand, lender] : combine.sources)
      sources_.push_back(lender >= 0 ? received[lender].data : tray.input_on_host);
    const auto [op, scaling] = arithmetic.kernel_for(combine);
    task_->find_kernel(arithmetic.type, op)(tray.own.get(), sources_.data(),
                                            static_cast<int>(sources_.size()), bytes, scaling);
    result = tray.own.get();
  }
  lanes_[step.lane].copy(target, result, bytes);
}

void StagingWorkspace::abandon() noexcept {
  lanes_.settle();
  for (Tray& tray : trays_) tray.has_staged = false;
}

}  // namespace gloo_rocm
