// A request's memory as a communicator takes it.
#pragma once

#include <cstddef>
#include <cstring>
#include <numeric>
#include <vector>

#include "gloo/compat/request.h"
#include "gloo_rocm/shares.h"

namespace gloo::compat {

inline std::byte* start_of(const Memory& memory) {
  return static_cast<std::byte*>(memory.data);
}

/// Where the share of `rank` starts.
inline std::size_t offset_of(const std::vector<std::size_t>& shares, int rank) {
  return std::accumulate(shares.begin(), shares.begin() + rank, std::size_t{0});
}

/// Consecutive shares, counted in bytes, from `start` on.
inline gloo_rocm::Shares cut(void* start, const std::vector<std::size_t>& shares,
                             gloo_rocm::DataType type = gloo_rocm::DataType::uint8) {
  std::vector<std::size_t> counts = shares;
  for (std::size_t& count : counts) count /= size_of(type);
  return {{start, offset_of(counts, static_cast<int>(counts.size())), type}, counts};
}

inline gloo_rocm::Buffer view(const Request& request, const Memory& memory,
                              gloo_rocm::DataType type = gloo_rocm::DataType::uint8) {
  const gloo_rocm::Buffer buffer(memory.data, memory.bytes / size_of(type), type);
  return request.is_on_device ? buffer.on_device(memory.stream) : buffer;
}

inline std::vector<gloo_rocm::Buffer> views(const Request& request, const std::vector<Memory>& side,
                                            gloo_rocm::DataType type = gloo_rocm::DataType::uint8) {
  std::vector<gloo_rocm::Buffer> all;
  all.reserve(side.size());
  for (const Memory& memory : side) all.push_back(view(request, memory, type));
  return all;
}

/// The two ranges may overlap, and may be null if there is nothing to copy.
inline void copy_bytes(void* to, const void* from, std::size_t bytes) {
  if (bytes > 0 && to != from) std::memmove(to, from, bytes);
}

/// Copies the start of the first output to the other outputs, on the host.
inline void spread(const Request& request, std::size_t bytes) {
  for (const Memory& output : request.outputs)
    copy_bytes(output.data, request.outputs[0].data, bytes);
}

}  // namespace gloo::compat
