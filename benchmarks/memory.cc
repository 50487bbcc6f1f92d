#include "benchmarks/memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>
#include <vector>

#include "benchmarks/sizes.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

std::shared_ptr<void> allocate(std::uint64_t bytes, std::optional<Gpu> gpu) {
  if (gpu) return gpu->backend->allocate(gpu->number, std::max<std::uint64_t>(bytes, 1));
  constexpr std::size_t kPage = 4096;
  void* data = std::aligned_alloc(kPage, (bytes / kPage + 1) * kPage);
  if (data == nullptr) {
    throw InvalidArgument(concat("--sizes: cannot allocate ", format_size(bytes)));
  }
  std::memset(data, 1, bytes);
  return {data, std::free};
}

std::uint64_t count_differences(std::span<const std::byte> actual, const Pattern& pattern,
                                std::size_t element) {
  std::uint64_t count = 0;
  for (std::size_t start = 0; start < actual.size(); start += pattern.size()) {
    const std::size_t bytes = std::min(pattern.size(), actual.size() - start);
    if (std::memcmp(&actual[start], pattern.data(), bytes) == 0) continue;
    for (std::size_t at = 0; at < bytes; at += element) {
      if (std::memcmp(&actual[start + at], &pattern[at], element) != 0) ++count;
    }
  }
  return count;
}

}  // namespace

Memory::Memory(std::uint64_t bytes, std::optional<Gpu> gpu)
    : gpu_(gpu), storage_(allocate(bytes, gpu)) {}

Buffer Memory::buffer(const Workload& work) const {
  const Buffer buffer(data(), work.count(), work.type);
  return gpu_ ? buffer.on_device() : buffer;
}

void Memory::fill(const Workload& work, const Pattern& pattern) const {
  if (work.bytes == 0) return;
  copy(data(), pattern.data(), pattern.size());
  // Doubling needs few copies, and on a GPU each one costs a round trip.
  for (std::uint64_t filled = pattern.size(); filled < work.bytes; filled *= 2) {
    copy(data() + filled, data(), std::min(filled, work.bytes - filled));
  }
}

std::uint64_t Memory::count_wrong(const Workload& work, const Pattern& pattern) const {
  if (!gpu_) return count_differences({data(), work.bytes}, pattern, size_of(work.type));
  constexpr std::size_t kPeriodsPerCopy = 128;
  std::vector<std::byte> piece(kPeriodsPerCopy * pattern.size());
  std::uint64_t count = 0;
  for (std::uint64_t start = 0; start < work.bytes; start += piece.size()) {
    piece.resize(std::min<std::uint64_t>(piece.size(), work.bytes - start));
    copy(piece.data(), data() + start, piece.size());
    count += count_differences(piece, pattern, size_of(work.type));
  }
  return count;
}

void Memory::copy(void* to, const void* from, std::size_t bytes) const {
  if (gpu_) {
    gpu_->backend->copy(gpu_->number, to, from, bytes);
  } else {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace gloo_rocm::bench
