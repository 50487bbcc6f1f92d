// The argument of the kernel that multiplies a rank's input by the rank's own factor.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gloo_rocm/core/queue_memory.h"

namespace gloo_rocm {

struct PremultiplyArguments {
  const QueueState* state;
  std::byte* target;  ///< It may be the source.
  const std::byte* source;
  std::uint64_t target_stride;  ///< From one share to the next.
  std::uint64_t source_stride;
  std::uint64_t bytes;  ///< Of one share. At least one element.
  std::uint64_t factor;
  const void* factor_on_device;  ///< Unless it is null, it replaces `factor`.
  std::uint32_t shares;
  detail::Float8Format format;
  DataType type;
};

}  // namespace gloo_rocm
