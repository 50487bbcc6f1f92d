#include "gloo_rocm/hip/staging.h"

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <utility>

#include "gloo_rocm/hip/kernels.h"

namespace gloo_rocm {

// A round has room for two cache lines per rank, and a combine has at most one source per rank.
StagingWorkspace::Lane::Lane(std::size_t round_bytes)
    : table_bytes(round_bytes / (2 * kBlockAlignment) * sizeof(const std::byte*)),
      stream(make_stream()),
      queued(make_event()),
      outbox(allocate_pinned(round_bytes)),
      inbox(allocate_pinned(round_bytes)),
      scratch(allocate_on_device(round_bytes + sizeof(Chunk))),
      host_table(allocate_pinned(table_bytes)),
      device_table(allocate_on_device(table_bytes)) {}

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

StagingWorkspace::StagingWorkspace(int device, int lanes, std::size_t round_bytes)
    : device_(device) {
  while (std::ssize(lanes_) < lanes) lanes_.emplace_back(round_bytes);
}

void StagingWorkspace::leak() {
  std::ignore = bucket_.release();
  for (Lane& lane : lanes_) {
    for (PinnedMemory* memory : {&lane.outbox, &lane.inbox, &lane.host_table})
      std::ignore = memory->release();
    for (DeviceMemory* memory : {&lane.scratch, &lane.device_table})
      std::ignore = memory->release();
  }
}

std::byte* StagingWorkspace::bucket() {
  const CurrentDevice current(device_);
  if (!bucket_) bucket_ = allocate_on_device(kBucketBytes);
  return bucket_.get();
}

void StagingWorkspace::start_copy(void* to, const void* from, std::size_t bytes) {
  const CurrentDevice current(device_);
  lanes_[0].copy(to, from, bytes);
  lanes_[0].mark();
}

void StagingWorkspace::begin(const Job& job) {
  job_ = &job;
  // Scratch starts as far from a 16-byte boundary as the caller's data, so that kernels can use
  // chunks.
  const std::byte* output = job.layout->output.share(0).data;
  const std::byte* data = output != nullptr ? output : job.layout->input.share(0).data;
  phase_ = reinterpret_cast<std::uintptr_t>(data) % sizeof(Chunk);
}

Extent StagingWorkspace::locate(const Step& step, const Operand& operand) const {
  return job_->layout->locate(operand, step.slice, lanes_[step.lane].scratch.get() + phase_);
}

bool StagingWorkspace::prepare(const Step& step) {
  Lane& lane = lanes_[step.lane];
  if (!lane.has_staged && !step.round->sends.empty()) {
    const CurrentDevice current(device_);
    int last_place = -1;
    for (const Schedule::Send& send : step.round->sends) {
      if (std::exchange(last_place, send.place) == send.place) continue;
      const auto [data, bytes] = locate(step, send.source);
      lane.copy(lane.outbox.get() + send.place * step.slice.block_bytes, data, bytes);
    }
    lane.mark();
  }
  lane.has_staged = true;
  // That also means that the last step has emptied the inbox.
  return lane.is_idle();
}

Outgoing StagingWorkspace::outgoing(const Step& step, const Schedule::Send& send) {
  return {lanes_[step.lane].outbox.get() + send.place * step.slice.block_bytes,
          locate(step, send.source).bytes};
}

Incoming StagingWorkspace::incoming(const Step& step, const Schedule::Receive& receive) {
  return {lanes_[step.lane].inbox.get() + receive.place * step.slice.block_bytes,
          locate(step, receive.target).bytes};
}

void StagingWorkspace::combine(const Step& step, std::span<const Incoming> received) {
  Lane& lane = lanes_[step.lane];
  lane.has_staged = false;
  if (received.empty() && step.round->combines.empty()) return;

  const CurrentDevice current(device_);
  for (std::size_t i = 0; i < received.size(); ++i) {
    lane.copy(locate(step, step.round->receives[i].target).data, received[i].data,
              received[i].size);
  }
  std::size_t tabled = 0;
  for (const Schedule::Combine& each : step.round->combines) run(step, each, tabled);
  lane.mark();
}

// `tabled` counts the bytes of the lane's table that this step has used.
void StagingWorkspace::run(const Step& step, const Schedule::Combine& combine,
                           std::size_t& tabled) {
  Lane& lane = lanes_[step.lane];
  const auto [target, bytes] = locate(step, combine.target);
  if (bytes == 0) return;
  sources_.clear();
  for (const Schedule::Source& source : combine.sources)
    sources_.push_back(locate(step, source.operand).data);
  const Arithmetic& arithmetic = job_->arithmetic;
  if (arithmetic.is_copy(combine)) {
    if (target != sources_[0]) lane.copy(target, sources_[0], bytes);
    return;
  }

  std::byte* table = lane.device_table.get() + tabled;
  if (sources_.size() > Combination::kInlineSources) {
    const std::span pointers = std::as_bytes(std::span(sources_));
    if (tabled + pointers.size() > lane.table_bytes)
      throw Error("a round combines too many sources");
    std::copy(pointers.begin(), pointers.end(), lane.host_table.get() + tabled);
    lane.copy(table, lane.host_table.get() + tabled, pointers.size());
    tabled += pointers.size();
  }
  const Combination combination(target, sources_, bytes, arithmetic.type, arithmetic.scaling,
                                reinterpret_cast<const std::byte* const*>(table));
  check(launch(combination, arithmetic.type, arithmetic.op_for(combine), lane.stream.get()),
        "launch a reduction kernel");
}

bool StagingWorkspace::is_finished() {
  return std::all_of(lanes_.begin(), lanes_.end(), [](Lane& lane) { return lane.is_idle(); });
}

// The streams hold a step each of this library's own work, which waits for nobody.
void StagingWorkspace::abandon() noexcept {
  for (Lane& lane : lanes_) {
    if (hipStreamSynchronize(lane.stream.get()) != hipSuccess) forget_last_error();
    lane.has_staged = false;
  }
}

}  // namespace gloo_rocm
