#include "gloo_rocm/fault/flight_recorder.h"

#include <algorithm>
#include <utility>

#include "support/remote_error.h"

namespace gloo_rocm {

void RankStatus::write(WireWriter& writer) const {
  writer.put(static_cast<std::uint8_t>(calls.size()));
  for (const CallHeader& call : calls) {
    for (const std::uint64_t word : call.label()) writer.put(word);
  }
  write_ranks(writer.put(is_in_call), awaited);
}

RankStatus RankStatus::read(WireReader& reader, int group_size) {
  RankStatus status;
  for (auto left = reader.get<std::uint8_t>(); left > 0; --left) {
    Label label{};
    for (std::uint64_t& word : label) word = reader.get<std::uint64_t>();
    status.calls.push_back(CallHeader::of(label));
    if (!is_enumerator(status.calls.back().signature.type))
      throw ConnectionError("a message holds a damaged call");
  }
  status.is_in_call = reader.get<bool>();
  status.awaited = read_ranks(reader, group_size);
  return status;
}

void FlightRecorder::await(std::vector<int> ranks) {
  const std::lock_guard lock(mutex_);
  awaited_ = std::move(ranks);
}

// The copy is made again if the writer has gone all the way round the ring meanwhile.
RankStatus FlightRecorder::read() const {
  RankStatus status;
  std::uint64_t first = 0;
  do {
    const std::uint64_t entered = entered_.load(std::memory_order_acquire);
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
  const std::lock_guard lock(mutex_);
  status.awaited = awaited_;
  return status;
}

}  // namespace gloo_rocm
