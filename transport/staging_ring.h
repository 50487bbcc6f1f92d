// The pinned memory through which a GPU's data passes on its way to and from the links.
#pragma once

#include <cstddef>
#include <memory>

namespace gloo_rocm {

/// It is the library's own memory, so a network card may read and write it in place. A transfer
/// keeps a reference to the ring until the card has finished, which may be long after the call has
/// failed. The memory must not be freed, or be used for another call, while such references exist.
struct StagingRing : std::enable_shared_from_this<StagingRing> {
  StagingRing(std::byte* start, std::size_t size) : data(start), bytes(size) {}

  std::byte* const data;
  const std::size_t bytes;
};

}  // namespace gloo_rocm
