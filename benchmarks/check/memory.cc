#include "benchmarks/check/memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>
#include <vector>

#include "benchmarks/cli/values.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

std::shared_ptr<void> allocate(std::uint64_t bytes, const std::optional<Gpu>& gpu) {
  if (gpu) return gpu->runtime->allocate(gpu->number, std::max<std::uint64_t>(bytes, 1));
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

std::uint64_t bytes_of(const Buffer& buffer) {
  return buffer.count() * size_of(buffer.type());
}

}  // namespace

Memory::Memory(int count, std::uint64_t bytes, const std::optional<Gpu>& gpu)
    : gpu_(gpu), storage_(count) {
  for (std::shared_ptr<void>& storage : storage_) storage = allocate(bytes, gpu);
}

std::vector<Buffer> Memory::buffers(const Workload& work) const {
  std::vector<Buffer> buffers(work.buffers());
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const Buffer buffer(storage_.at(i).get(), work.count(), work.type);
    buffers[i] = gpu_ ? buffer.on_device(gpu_->stream.get()) : buffer;
  }
  return buffers;
}

void Memory::fill(const Buffer& segment, const Pattern& pattern) const {
  auto* data = static_cast<std::byte*>(segment.data());
  const std::uint64_t bytes = bytes_of(segment);
  if (bytes == 0) return;
  copy(data, pattern.data(), std::min<std::uint64_t>(pattern.size(), bytes));
  // Doubling needs few copies, and on a GPU each copy costs a round trip.
  for (std::uint64_t filled = pattern.size(); filled < bytes; filled *= 2) {
    copy(data + filled, data, std::min(filled, bytes - filled));
  }
}

std::uint64_t Memory::count_wrong(const Buffer& segment, const Pattern& pattern) const {
  const auto* data = static_cast<const std::byte*>(segment.data());
  const std::uint64_t bytes = bytes_of(segment);
  if (!gpu_) return count_differences({data, bytes}, pattern, size_of(segment.type()));
  constexpr std::size_t kPeriodsPerCopy = 128;
  std::vector<std::byte> copied(kPeriodsPerCopy * pattern.size());
  std::uint64_t count = 0;
  for (std::uint64_t start = 0; start < bytes; start += copied.size()) {
    copied.resize(std::min<std::uint64_t>(copied.size(), bytes - start));
    copy(copied.data(), data + start, copied.size());
    count += count_differences(copied, pattern, size_of(segment.type()));
  }
  return count;
}

void Memory::copy(void* to, const void* from, std::size_t bytes) const {
  if (gpu_) {
    gpu_->runtime->copy(gpu_->number, to, from, bytes);
  } else {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace gloo_rocm::bench
