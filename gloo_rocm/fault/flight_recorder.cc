#include "gloo_rocm/fault/flight_recorder.h"

#include <algorithm>
#include <utility>

#include "support/remote_error.h"

namespace gloo_rocm {
namespace {

void write_call(WireWriter& writer, const CallHeader& call) {
  for (const std::uint64_t word : call.label()) writer.put(word);
}

CallHeader read_call(WireReader& reader) {
  Label label{};
  for (std::uint64_t& word : label) word = reader.get<std::uint64_t>();
  if (!is_enumerator(CallHeader::of(label).signature.type))
    throw ConnectionError("a message holds a damaged call");
  return CallHeader::of(label);
}

}  // namespace

void FlightRecord::write(WireWriter& writer) const {
  writer.put(static_cast<std::uint8_t>(calls.size()));
  for (const CallHeader& call : calls) write_call(writer, call);
  write_ranks(writer.put(is_in_call), awaited);
  for (const std::optional<CallHeader>& call : {last_enqueued, stalled}) {
    writer.put(call.has_value());
    if (call) write_call(writer, *call);
  }
  writer.put(has_graphs).put(is_leaving);
}

FlightRecord FlightRecord::read(WireReader& reader, int group_size) {
  FlightRecord status;
  for (auto left = reader.get<std::uint8_t>(); left > 0; --left)
    status.calls.push_back(read_call(reader));
  status.is_in_call = reader.get<bool>();
  status.awaited = read_ranks(reader, group_size);
  for (std::optional<CallHeader>* call : {&status.last_enqueued, &status.stalled}) {
    if (reader.get<bool>()) *call = read_call(reader);
  }
  status.has_graphs = reader.get<bool>();
  status.is_leaving = reader.get<bool>();
  return status;
}

void FlightRecorder::await(std::vector<int> ranks) {
  const std::lock_guard lock(mutex_);
  rest_.awaited = std::move(ranks);
}

void FlightRecorder::set_leaving(bool is_leaving) {
  const std::lock_guard lock(mutex_);
  rest_.is_leaving = is_leaving;
}

void FlightRecorder::enqueue(const CallHeader& call, bool is_captured) {
  const std::lock_guard lock(mutex_);
  rest_.has_graphs |= is_captured;
  if (is_captured) return;
  rest_.last_enqueued = call;
  entered_at_last_enqueue_ = entered_.load(std::memory_order_relaxed);
}

void FlightRecorder::stall(const std::optional<CallHeader>& enqueued_call) {
  const std::lock_guard lock(mutex_);
  rest_.stalled = enqueued_call;
}

// The copy is made again if the writer has gone all the way round the ring meanwhile.
FlightRecord FlightRecorder::read() const {
  FlightRecord status;
  std::uint64_t first = 0;
  std::uint64_t entered = 0;
  do {
    entered = entered_.load(std::memory_order_acquire);
    status.is_in_call = left_.load(std::memory_order_acquire) < entered;
    first = entered - std::min(entered, kRemembered);
    status.calls.clear();
    for (std::uint64_t index = first; index < entered; ++index) {
      Label label{};
      for (std::size_t i = 0; i < label.size(); ++i)
        label[i] = ring_[index % kRing][i].load(std::memory_order_acquire);
      status.calls.push_back(CallHeader::of(label));
    }
  } while (entered_.load(std::memory_order_acquire) - first >= kRing);
  // The rest is read last, so it has every call that was enqueued before those in the ring.
  const std::lock_guard lock(mutex_);
  FlightRecord whole = rest_;
  whole.calls = std::move(status.calls);
  whole.is_in_call = status.is_in_call;
  whole.is_last_enqueued = whole.last_enqueued && entered_at_last_enqueue_ >= entered;
  whole.is_leaving &= entered_.load(std::memory_order_acquire) == entered;
  return whole;
}

}  // namespace gloo_rocm
