#include "gloo_rocm/hip/staging.h"

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <utility>

#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/plan/selection.h"
#include "gloo_rocm/settings.h"

namespace gloo_rocm {
namespace {

constexpr std::size_t kTableBytes = kMaxRanks * sizeof(const std::byte*);

}  // namespace

StagingWorkspace::Lane::Lane()
    : stream(make_stream()),
      queued(make_event()),
      outbox(allocate_pinned(kDeviceRoundBytes)),
      inbox(allocate_pinned(kDeviceRoundBytes)),
      scratch(allocate_on_device(kDeviceRoundBytes + sizeof(Chunk))),
      host_table(allocate_pinned(kTableBytes)),
      device_table(allocate_on_device(kTableBytes)) {}

void StagingWorkspace::Lane::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes > 0)
    check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream.get()), "copy GPU memory");
}

void StagingWorkspace::Lane::mark() {
  check(hipEventRecord(queued.get(), stream.get()), "record a GPU event");
  is_busy = true;
}

bool StagingWorkspace::Lane::is_idle() {
  is_busy = is_busy && !has_happened(queued);
  return !is_busy;
}

StagingWorkspace::StagingWorkspace(int device) : device_(device) {}

// Freeing waits for the whole GPU. If the caller's work is stuck, that would keep the timeout's
// exception from ever being caught, so the memory is given up instead.
StagingWorkspace::~StagingWorkspace() {
  const auto is_stuck = [](const Event& event) {
    return hipEventQuery(event.get()) == hipErrorNotReady;
  };
  if (std::none_of(caller_events_.begin(), caller_events_.begin() + callers_awaited_, is_stuck))
    return;
  forget_not_ready();
  for (Lane& lane : lanes_) {
    for (PinnedMemory* memory : {&lane.outbox, &lane.inbox, &lane.host_table})
      std::ignore = memory->release();
    for (DeviceMemory* memory : {&lane.scratch, &lane.device_table})
      std::ignore = memory->release();
  }
}

void StagingWorkspace::begin(const Job& job) {
  job_ = &job;
  // Scratch starts as far from a 16-byte boundary as the output, so that kernels can use chunks.
  const std::size_t phase = reinterpret_cast<std::uintptr_t>(job.output->data()) % sizeof(Chunk);
  for (Lane& lane : lanes_) {
    lane.areas = {static_cast<const std::byte*>(job.input->data()),
                  static_cast<std::byte*>(job.output->data()), lane.scratch.get() + phase};
  }

  const CurrentDevice current(device_);
  const std::array streams{job.input->stream(), job.output->stream()};
  callers_awaited_ = streams[0] == streams[1] ? 1 : 2;
  for (int i = 0; i < callers_awaited_; ++i) {
    check(hipEventRecord(caller_events_[i].get(), static_cast<hipStream_t>(streams[i])),
          "record an event on the buffer's stream");
  }
}

// The host waits for the caller's work, rather than the lanes' streams. So if that work never
// ends, the call times out with nothing queued that could touch the buffers later.
bool StagingWorkspace::has_caller_finished() {
  while (callers_awaited_ > 0 && has_happened(caller_events_[callers_awaited_ - 1])) {
    --callers_awaited_;
  }
  return callers_awaited_ == 0;
}

bool StagingWorkspace::prepare(const Step& step) {
  if (!has_caller_finished()) return false;
  Lane& lane = lanes_[step.lane];
  if (!lane.has_staged && !step.round->sends.empty()) {
    const CurrentDevice current(device_);
    int last_place = -1;
    for (const Schedule::Send& send : step.round->sends) {
      if (std::exchange(last_place, send.place) == send.place) continue;
      lane.copy(lane.outbox.get() + send.place * step.slice.block_bytes,
                lane.areas.source(step.slice, send.source), step.slice.bytes_of(send.source));
    }
    lane.mark();
  }
  lane.has_staged = true;
  // That also means that the last step has emptied the inbox.
  return lane.is_idle();
}

Outgoing StagingWorkspace::outgoing(const Step& step, const Schedule::Send& send) {
  return {lanes_[step.lane].outbox.get() + send.place * step.slice.block_bytes,
          step.slice.bytes_of(send.source)};
}

Incoming StagingWorkspace::incoming(const Step& step, const Schedule::Receive& receive) {
  return {lanes_[step.lane].inbox.get() + receive.place * step.slice.block_bytes,
          step.slice.bytes_of(receive.target)};
}

void StagingWorkspace::combine(const Step& step, std::span<const Incoming> received) {
  Lane& lane = lanes_[step.lane];
  lane.has_staged = false;
  if (received.empty() && step.round->combines.empty()) return;

  const CurrentDevice current(device_);
  for (std::size_t i = 0; i < received.size(); ++i) {
    lane.copy(lane.areas.target(step.slice, step.round->receives[i].target), received[i].data,
              received[i].size);
  }
  std::size_t tabled = 0;
  for (const Schedule::Combine& each : step.round->combines) run(lane, step.slice, each, tabled);
  lane.mark();
}

// `tabled` counts the bytes of the lane's table that this step has used.
void StagingWorkspace::run(Lane& lane, const Slice& slice, const Schedule::Combine& combine,
                           std::size_t& tabled) {
  std::byte* target = lane.areas.target(slice, combine.target);
  const std::size_t bytes = slice.bytes_of(combine.target);
  sources_.clear();
  for (const Schedule::Source& source : combine.sources) {
    sources_.push_back(lane.areas.source(slice, source.operand));
  }
  if (bytes == 0) return;
  if (sources_.size() == 1) {
    if (target != sources_[0]) lane.copy(target, sources_[0], bytes);
    return;
  }

  std::byte* table = lane.device_table.get() + tabled;
  if (sources_.size() > Combination::kInlineSources) {
    const std::span pointers = std::as_bytes(std::span(sources_));
    if (tabled + pointers.size() > kTableBytes) throw Error("a round combines too many sources");
    std::copy(pointers.begin(), pointers.end(), lane.host_table.get() + tabled);
    lane.copy(table, lane.host_table.get() + tabled, pointers.size());
    tabled += pointers.size();
  }
  const DataType type = job_->output->type();
  const Combination combination(target, sources_, bytes, type,
                                {.divisor = static_cast<int>(sources_.size())},
                                reinterpret_cast<const std::byte* const*>(table));
  check(launch(combination, type, job_->op, lane.stream.get()), "launch a reduction kernel");
}

bool StagingWorkspace::is_finished() {
  return std::all_of(lanes_.begin(), lanes_.end(), [](Lane& lane) { return lane.is_idle(); });
}

// The streams hold a step each of this library's own work, which waits for nobody.
void StagingWorkspace::abandon() noexcept {
  for (const Lane& lane : lanes_) static_cast<void>(hipStreamSynchronize(lane.stream.get()));
}

}  // namespace gloo_rocm
