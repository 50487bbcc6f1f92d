// A collective with its types erased. Every options class and algorithm fills one in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "gloo/compat/chrono.h"
#include "gloo/compat/element.h"
#include "gloo/context.h"

namespace gloo {
namespace compat {

enum class Collective : std::uint8_t {
  allgather,
  allgatherv,
  allreduce,
  alltoall,
  alltoallv,
  barrier,
  broadcast,
  gather,
  gatherv,
  reduce,
  reduce_scatter,
  scatter,
};

struct Memory {
  Memory(const void* start, std::size_t size) : data(const_cast<void*>(start)), bytes(size) {}

  explicit Memory(std::unique_ptr<transport::UnboundBuffer> buffer) : owner(std::move(buffer)) {
    GLOO_ENFORCE(owner != nullptr, "The buffer is null.");
    data = owner->ptr;
    bytes = owner->size;
  }

  void* data = nullptr;
  std::size_t bytes = 0;
  void* stream = nullptr;  ///< For memory on a GPU.
  std::shared_ptr<transport::UnboundBuffer> owner;
};

/// Also refuses a negative count that has been converted.
template <class T, class Count>
std::size_t bytes_of(Count count) {
  constexpr std::size_t kMostBytes = std::size_t{1} << 48;
  GLOO_ENFORCE(static_cast<std::size_t>(count) <= kMostBytes / sizeof(T), "The count is ",
               static_cast<std::int64_t>(count), ".");
  return static_cast<std::size_t>(count) * sizeof(T);
}

template <class T, class Count>
std::vector<std::size_t> bytes_of_each(const std::vector<Count>& counts) {
  std::vector<std::size_t> bytes(counts.size());
  for (std::size_t i = 0; i < counts.size(); ++i) bytes[i] = bytes_of<T>(counts[i]);
  return bytes;
}

template <class T, class Count>
std::vector<Memory> memory_at(T* const* pointers, std::size_t length, Count count) {
  std::vector<Memory> all;
  all.reserve(length);
  for (std::size_t i = 0; i < length; ++i) all.emplace_back(pointers[i], bytes_of<T>(count));
  return all;
}

struct Request {
  Request(Collective kind, const std::shared_ptr<Context>& context) : collective(kind) {
    GLOO_ENFORCE(context != nullptr, "The context is null.");
    timeout = context->getTimeout();
  }

  /// All ranks construct their algorithm objects in one order, so the context's next slot matches
  /// this object's calls with the calls of its counterparts.
  void take_slot(Context& context) {
    tag = static_cast<std::uint32_t>(context.nextSlot());
    is_tag_a_slot = true;
  }

  Collective collective;
  std::uint32_t tag = 0;
  bool is_tag_a_slot = false;
  std::chrono::milliseconds timeout{};
  int root = 0;

  std::vector<Memory> inputs;
  std::vector<Memory> outputs;
  bool is_on_device = false;

  /// The bytes for or from each rank, where they may differ.
  std::vector<std::size_t> input_shares;
  std::vector<std::size_t> output_shares;

  Element element = {1, Encoding::opaque, {}};
  std::function<Combine> function;
};

/// Reduces the outputs of this rank alone into all of them, on the host.
GLOO_COMPAT_API void reduce_locally(const Request& request);

}  // namespace compat
}  // namespace gloo
