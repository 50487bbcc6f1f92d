#include "gloo_rocm/hip/lanes.h"

#include <algorithm>
#include <cstdint>
#include <tuple>

#include "gloo_rocm/hip/kernels.h"

namespace gloo_rocm {

Lane::Lane(std::size_t most_sources)
    : stream_(make_stream()),
      queued_(make_event()),
      table_bytes_(most_sources * sizeof(const std::byte*)),
      host_table_(allocate_pinned(table_bytes_)),
      device_table_(allocate_on_device(table_bytes_)) {}

void Lane::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes > 0 && to != from)
    check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream_.get()), "copy GPU memory");
}

void Lane::combine(Extent target, std::span<const std::byte* const> sources,
                   const Arithmetic& arithmetic, const Schedule::Combine& combine) {
  if (target.bytes == 0) return;
  if (arithmetic.is_copy(combine)) return copy(target.data, sources[0], target.bytes);

  std::byte* table = device_table_.get() + tabled_;
  if (sources.size() > Combination::kInlineSources) {
    const std::span pointers = std::as_bytes(sources);
    if (tabled_ + pointers.size() > table_bytes_) throw Error("a round combines too many sources");
    std::copy(pointers.begin(), pointers.end(), host_table_.get() + tabled_);
    copy(table, host_table_.get() + tabled_, pointers.size());
    tabled_ += pointers.size();
  }
  const auto [op, scaling] = arithmetic.kernel_for(combine);
  const Combination combination(target.data, sources, target.bytes, arithmetic.type, scaling,
                                reinterpret_cast<const std::byte* const*>(table));
  check(launch(combination, arithmetic.type, op, stream_.get()), "launch a reduction kernel");
}

void Lane::mark() {
  check(hipEventRecord(queued_.get(), stream_.get()), "record a GPU event");
  is_busy_ = true;
  tabled_ = 0;
}

bool Lane::is_idle() {
  is_busy_ = is_busy_ && !has_happened(queued_);
  return !is_busy_;
}

void Lane::settle() const {
  check(hipStreamSynchronize(stream_.get()), "finish the GPU's work");
}

Lanes::Lanes(int device, int count, std::size_t most_sources) : device_(device) {
  while (std::ssize(lanes_) < count) lanes_.emplace_back(most_sources);
}

std::byte* Lanes::bucket() {
  const CurrentDevice current(device_);
  if (!bucket_) bucket_ = allocate_on_device(kBucketBytes);
  return bucket_.get();
}

bool Lanes::are_idle() {
  return std::ranges::all_of(lanes_, &Lane::is_idle);
}

// The streams hold a step each of this library's own work, which waits for nobody.
void Lanes::settle() noexcept {
  for (Lane& lane : lanes_) {
    if (hipStreamSynchronize(lane.stream_.get()) != hipSuccess) forget_last_error();
    lane.tabled_ = 0;
  }
}

void Lanes::leak() {
  std::ignore = bucket_.release();
  for (Lane& lane : lanes_) {
    std::ignore = lane.host_table_.release();
    std::ignore = lane.device_table_.release();
  }
}

std::size_t phase_of(const std::byte* address) {
  return reinterpret_cast<std::uintptr_t>(address) % sizeof(Chunk);
}

std::size_t phase_of(const Layout& layout) {
  const std::byte* output = layout.output.share(0).data;
  return phase_of(output != nullptr ? output : layout.input.share(0).data);
}

}  // namespace gloo_rocm
